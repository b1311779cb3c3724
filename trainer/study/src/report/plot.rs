//! Drawing curves and intervals as SVG, on white and in Okabe and Ito's colour-blind-safe colours.

use std::error::Error;
use std::f64::consts::TAU;
use std::ops::Range;

use plotters::chart::MeshStyle;
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::monitors::Unit;
use super::numbers::{shortened, significant};
use super::statistics::Mean;

/// plotters rounds to whole units, so a pixel is this many of them.
const FINE: i32 = 4;

// Sizes in pixels.
const WIDTH: i32 = 440;
const HEIGHT: i32 = 300;
const TITLE_HEIGHT: i32 = 34;
const LEGEND_ROW: i32 = 18;
const LEGEND_KEY: i32 = 34;
const TEXT: f64 = 13.0;
/// An allowance for a character of that size. Only the viewer knows the font.
const CHARACTER: i32 = 7;

/// In characters.
const MAX_LABEL: usize = 110;
const Y_TICKS: usize = 8;

const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
const GRID: RGBColor = RGBColor(0xe4, 0xe4, 0xe4);

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), Box<dyn Error>>;

/// A line's colour, and the marker that tells it from the others without colour.
#[derive(Clone, Copy)]
pub(super) struct Look {
    colour: RGBColor,
    corners: u8,
    /// Where the first corner is, in turns from the top.
    turn: f64,
    is_filled: bool,
}

impl Look {
    /// The first is the baseline's.
    pub const ALL: [Self; 8] = [
        Self { colour: INK, corners: 12, turn: 0.0, is_filled: true },
        Self { colour: RGBColor(0x00, 0x72, 0xb2), corners: 4, turn: 0.125, is_filled: true },
        Self { colour: RGBColor(0xd5, 0x5e, 0x00), corners: 3, turn: 0.0, is_filled: true },
        Self { colour: RGBColor(0x00, 0x9e, 0x73), corners: 4, turn: 0.0, is_filled: true },
        Self { colour: RGBColor(0xcc, 0x79, 0xa7), corners: 3, turn: 0.5, is_filled: false },
        Self { colour: RGBColor(0xe6, 0x9f, 0x00), corners: 12, turn: 0.0, is_filled: false },
        Self { colour: RGBColor(0x56, 0xb4, 0xe9), corners: 4, turn: 0.125, is_filled: false },
        Self { colour: RGBColor(0x80, 0x80, 0x80), corners: 4, turn: 0.0, is_filled: false },
    ];

    fn stroke(self) -> ShapeStyle {
        self.colour.stroke_width(7)
    }

    fn mark(self, canvas: &Canvas, (x, y): (i32, i32)) -> Drawn {
        let shape = |radius: f64, colour: RGBColor| {
            let corner = |index: u8| {
                let (sin, cos) = (TAU * (self.turn + f64::from(index) / f64::from(self.corners))).sin_cos();
                // Shapes of fewer corners need a wider circle to look as large.
                let reach = f64::from(FINE) * radius / (TAU / 2.0 / f64::from(self.corners)).cos().sqrt();
                (x + (reach * sin).round() as i32, y - (reach * cos).round() as i32)
            };
            canvas.draw(&Polygon::new((0..self.corners).map(corner).collect::<Vec<_>>(), colour))
        };
        shape(4.0, self.colour)?;
        Ok(if self.is_filled { Ok(()) } else { shape(2.3, WHITE) }?)
    }
}

/// One arm's means, by x, which is a count. There is at least one.
pub(super) struct Line {
    pub label: String,
    pub look: Look,
    pub points: Vec<(f64, Mean)>,
}

/// Curves, each with a band for its intervals.
pub(super) struct Chart<'a> {
    pub title: &'a str,
    pub x_title: &'a str,
    pub unit: Unit,
    pub lines: Vec<Line>,
    pub has_legend: bool,
}

impl Chart<'_> {
    pub fn svg(&self) -> String {
        let shown = self.lines.iter().filter(|_| self.has_legend);
        let labels: Vec<String> = shown.map(|line| shortened(&line.label, MAX_LABEL)).collect();
        let cell = LEGEND_KEY + room(&labels) + 10;
        let width = WIDTH.max(cell + 16);
        let rows = labels.len().div_ceil(((width - 16) / cell) as usize);
        let (columns, rows) = (labels.len().div_ceil(rows.max(1)) as i32, rows as i32);
        svg(self.title, (width, HEIGHT + rows * LEGEND_ROW + 10), |canvas| {
            self.draw_curves(canvas)?;
            let left = (width - cell * columns) / 2 + 5;
            for (index, (label, line)) in (0..).zip(labels.iter().zip(&self.lines)) {
                let (x, y) = (left + index % columns * cell, HEIGHT + index / columns * LEGEND_ROW + 14);
                canvas.draw(&PathElement::new([at(x, y), at(x + LEGEND_KEY - 6, y)], line.look.stroke()))?;
                line.look.mark(canvas, at(x + LEGEND_KEY / 2 - 3, y))?;
                canvas.draw_text(label, &text(TEXT, HPos::Left), at(x + LEGEND_KEY, y))?;
            }
            Ok(())
        })
    }

    fn draw_curves(&self, canvas: &Canvas) -> Drawn {
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let right = points().map(|(x, _)| *x).fold(1.0, f64::max).min(1e18);
        let ys = span(&points().map(|(_, mean)| *mean).collect::<Vec<_>>(), self.unit.bounds());
        let y_label = |y: &f64| match self.unit {
            Unit::Share => tick(100.0 * y) + "%",
            Unit::Within(..) => tick(*y),
        };
        let ticks = RangedCoordf64::from(ys.clone()).key_points(Y_TICKS);
        let left = room(&ticks.iter().map(y_label).collect::<Vec<_>>()).max(4 * CHARACTER) + 20;
        let mut chart = ChartBuilder::on(&canvas.split_vertically(HEIGHT * FINE).0)
            .margin_top(TITLE_HEIGHT * FINE)
            .margin_right(22 * FINE)
            .x_label_area_size(42 * FINE)
            .y_label_area_size(left * FINE)
            .build_cartesian_2d(0..right.ceil() as i64, ys.clone())?;
        styled(&mut chart.configure_mesh())
            .disable_x_mesh()
            .x_labels(8)
            .y_labels(Y_TICKS)
            .x_label_formatter(&|x| tick(*x as f64))
            .y_label_formatter(&y_label)
            .x_desc(self.x_title)
            .draw()?;

        let place =
            |x: f64, y: f64| chart.backend_coord(&(x.min(right).round() as i64, y.clamp(ys.start, ys.end)));
        for Line { look, points, .. } in &self.lines {
            let edge = |side: f64| {
                points.iter().map(move |(x, mean)| place(*x, mean.value + side * mean.margin.unwrap_or(0.0)))
            };
            if points.iter().any(|(_, mean)| mean.margin.is_some()) {
                let outline: Vec<_> = edge(1.0).chain(edge(-1.0).rev()).collect();
                canvas.draw(&Polygon::new(
                    outline,
                    look.colour.mix(if self.lines.len() > 3 { 0.09 } else { 0.15 }),
                ))?;
            }
        }
        for (index, Line { look, points, .. }) in self.lines.iter().enumerate() {
            let path: Vec<_> = points.iter().map(|(x, mean)| place(*x, mean.value)).collect();
            canvas.draw(&PathElement::new(&*path, look.stroke()))?;
            // Each line starts its markers at another point, so that lines that coincide all show.
            let stride = if path.len() > 8 { path.len().div_ceil(5) } else { 1 };
            path.iter()
                .rev()
                .skip(index % stride)
                .step_by(stride)
                .try_for_each(|&point| look.mark(canvas, point))?;
        }
        Ok(())
    }
}

/// A row for each arm, with its difference of shares as a dot and its interval as a bar.
pub(super) fn differences(title: &str, rows: &[(&str, Mean)]) -> String {
    let labels: Vec<String> = rows.iter().map(|(name, _)| shortened(name, MAX_LABEL)).collect();
    // Long names stand above their bars, and short ones beside them.
    let is_above = room(&labels) > WIDTH / 3;
    let (left, row) = if is_above { (22, 38) } else { (room(&labels) + 24, 26) };
    let bottom = TITLE_HEIGHT + row * rows.len() as i32 + 6;
    let ends =
        |mean: &Mean| mean.interval().unwrap_or([mean.value; 2]).map(|end| 100.0 * end.clamp(-1.0, 1.0));
    let reach = 1.08 * rows.iter().flat_map(|(_, mean)| ends(mean)).map(f64::abs).fold(1.0, f64::max);
    svg(title, (WIDTH.max(room(&labels) + 44), bottom + 48), |canvas| {
        let mut chart = ChartBuilder::on(canvas)
            .margin_top(TITLE_HEIGHT * FINE)
            .margin_left(left * FINE)
            .margin_right(22 * FINE)
            .margin_bottom(6 * FINE)
            .x_label_area_size(42 * FINE)
            .build_cartesian_2d(-reach..reach, 0..1)?;
        styled(&mut chart.configure_mesh())
            .disable_y_mesh()
            .x_labels(9)
            .x_label_formatter(&|x| format!("{}{}", if *x > 1e-9 { "+" } else { "" }, tick(*x)))
            .x_desc("pass@1, in percentage points")
            .draw()?;
        chart.draw_series([PathElement::new([(0.0, 0), (0.0, 1)], INK.stroke_width(4))])?;
        for (index, (label, (_, mean))) in (0..).zip(labels.iter().zip(rows)) {
            let (look, y) = (Look::ALL[1], TITLE_HEIGHT + row * (index + 1) - 10);
            let place = |x: f64| (chart.backend_coord(&(x, 0)).0, y * FINE);
            canvas.draw(&PathElement::new([-reach, reach].map(place), GRID.stroke_width(4)))?;
            canvas.draw(&PathElement::new(ends(mean).map(place), look.stroke()))?;
            look.mark(canvas, place(100.0 * mean.value))?;
            let (side, anchor) =
                if is_above { (HPos::Left, at(left, y - 15)) } else { (HPos::Right, at(left - 10, y)) };
            canvas.draw_text(label, &text(TEXT, side), anchor)?;
        }
        Ok(())
    })
}

/// A titled picture of `size` pixels.
fn svg(title: &str, (width, height): (i32, i32), draw: impl FnOnce(&Canvas) -> Drawn) -> String {
    let (mut svg, (across, down)) = (String::new(), at(width, height));
    let paint = || -> Drawn {
        let canvas = SVGBackend::with_string(&mut svg, (across as u32, down as u32)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let title = shortened(title, (width / CHARACTER - 4) as usize);
        canvas.draw_text(&title, &text(14.5, HPos::Center), at(width / 2, 16))?;
        draw(&canvas)?;
        Ok(canvas.present()?)
    };
    paint().expect("drawing into a string cannot fail");
    let size = |width, height| format!("<svg width=\"{width}\" height=\"{height}\"");
    let rounded = size(width, height) + " stroke-linejoin=\"round\"";
    svg.replacen(&size(across, down), &rounded, 1)
}

/// A light grid behind dark axes.
fn styled<'m, 'a, 'b, 'c, X: Ranged, Y: Ranged>(
    mesh: &'m mut MeshStyle<'a, 'b, X, Y, SVGBackend<'c>>,
) -> &'m mut MeshStyle<'a, 'b, X, Y, SVGBackend<'c>> {
    mesh.max_light_lines(0)
        .bold_line_style(GRID.stroke_width(4))
        .axis_style(INK.stroke_width(4))
        .set_all_tick_mark_size(4 * FINE)
        .label_style(font(TEXT))
}

/// The range to draw: the means, and as much of their intervals as leaves the means a third of it.
fn span(means: &[Mean], (floor, ceiling): (f64, f64)) -> Range<f64> {
    let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    let values = means.iter().map(|mean| mean.value.clamp(floor, ceiling));
    let (low, high) = values.fold((ceiling, floor), widen);
    // A curve that hardly moves should look flat.
    let size = (high - low).max(high.abs().max(low.abs()) / 10.0);
    let size = if size > 1e-9 { size } else { 1.0 };
    let ends =
        means.iter().filter_map(Mean::interval).flatten().map(|end| end.clamp(low - size, high + size));
    let (low, high) = ends.fold((low, high), widen);
    let gap = (size - (high - low)).max(0.0) / 2.0 + size / 20.0;
    (low - gap).max(floor)..(high + gap).min(ceiling)
}

/// A tick's label. plotters' 0 can be off by a rounding.
fn tick(value: f64) -> String {
    significant(if value.abs() < 1e-13 { 0.0 } else { value }, 4)
}

/// The pixels that the longest of the labels needs.
fn room(labels: &[String]) -> i32 {
    let width =
        |c: char| if c >= '\u{2e80}' { 2 * CHARACTER } else { CHARACTER + i32::from(c.is_uppercase()) * 2 };
    labels.iter().map(|label| label.chars().map(width).sum()).max().unwrap_or(0)
}

fn at(x: i32, y: i32) -> (i32, i32) {
    (x * FINE, y * FINE)
}

fn font(pixels: f64) -> TextStyle<'static> {
    // plotters' SVG has a size of 1 / 1.24 of the one asked for.
    ("sans-serif", pixels * 1.24 * f64::from(FINE)).into_font().color(&INK)
}

fn text(pixels: f64, side: HPos) -> TextStyle<'static> {
    font(pixels).pos(Pos::new(side, VPos::Center))
}
