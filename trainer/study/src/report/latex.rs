//! `summary.tex`, which needs no package, and compiles both alone and through `\input`.

use super::table::Table;

/// `\@nodocument` is `\relax` only once a document has begun. The rules are booktabs' if that is loaded.
const OPENING: &str = r"% Written by progrs. Compile this file alone, or \input it in a document.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\progrsopen{}\def\progrsclose{}
\else
  \def\progrsopen{\documentclass{article}\oddsidemargin=0pt\textwidth=6.5in\begin{document}}
  \def\progrsclose{\end{document}}
\fi
\progrsopen
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}
";

/// The longest name that is sure to leave room for a row's figures. Longer ones get a column that wraps.
const UNWRAPPED: usize = 24;
/// The one-line rows that fit on a page under a caption.
const PAGE_ROWS: usize = 42;

/// The commands for α to ω, and for Α to Ω. A capital that looks like a Latin one has none.
const GREEK: [(char, &str); 2] = [
    (
        'α',
        r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o \pi \rho
          \varsigma \sigma \tau \upsilon \phi \chi \psi \omega",
    ),
    (
        'Α',
        r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P ? \Sigma T \Upsilon \Phi X \Psi \Omega",
    ),
];

pub(super) fn document(tables: &[Table]) -> String {
    let floats: Vec<String> = tables.iter().flat_map(floats).collect();
    // LaTeX gives up when too many floats wait for a page.
    let batches: Vec<String> = floats.chunks(12).map(<[_]>::concat).collect();
    format!("{OPENING}{}\n\\progrsclose\n", batches.join("\\clearpage\n"))
}

/// One float, or as many as the table needs pages.
fn floats(table: &Table) -> Vec<String> {
    let is_wrapped = table.rows.iter().any(|row| row[0].chars().count() > UNWRAPPED);
    let line = |cells: &Vec<String>| {
        let mut cells: Vec<String> = cells.iter().map(|cell| escape(cell)).collect();
        if is_wrapped {
            cells[0] = format!(r"\raggedright {}", cells[0].replace(',', r",\allowbreak{}"));
        }
        cells.join(" & ") + " \\\\\n"
    };
    let others = table.columns[1..].iter().map(|column| if column.is_figures { "r" } else { "l" });
    let layout: String = [if is_wrapped { "p{14em}" } else { "l" }].into_iter().chain(others).collect();
    let (head, title) = (line(&table.headings()), escape(&table.title));
    let float = |(index, rows): (usize, &[Vec<String>])| {
        let body: String = rows.iter().map(line).collect();
        let caption = if index == 0 { escape(&table.caption) } else { "Continued.".into() };
        format!(
            "\n\\begin{{table}}[htbp]\n\\centering\\footnotesize\n\\caption{{{title}. {caption}}}\n\\smallskip\n\
             \\begin{{tabular}}{{{layout}}}\n\\toprule\n{head}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n\\end{{table}}\n"
        )
    };
    table.rows.chunks(if is_wrapped { PAGE_ROWS / 3 } else { PAGE_ROWS }).enumerate().map(float).collect()
}

/// Text that pdfLaTeX prints as it is, in its default font encoding. A character that it has no glyph for is
/// given by its number.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        let maths = |command: &str| format!("\\ensuremath{{{command}}}");
        escaped += &match c {
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{c}"),
            '\\' => r"\textbackslash{}".into(),
            '^' => r"\textasciicircum{}".into(),
            '~' => r"\textasciitilde{}".into(),
            '"' => r"\texttt{\char34}".into(),
            // The end of the row before would take these for its options.
            '[' | ']' | '*' => format!("{{{c}}}"),
            // These would make a ligature with the character before.
            '-' | '`' | '\'' if escaped.ends_with(['-', '`', '\'', '!', '?']) => format!("\\/{c}"),
            '<' | '>' | '|' => maths(&c.to_string()),
            '−' => maths("-"),
            '±' => maths(r"\pm"),
            '×' => maths(r"\times"),
            '≤' => maths(r"\le"),
            '≥' => maths(r"\ge"),
            '→' => maths(r"\to"),
            '–' => r"\textendash{}".into(),
            ' '..='~' | 'À'..='ÿ' | '—' | '…' | '‘' | '’' | '“' | '”' if !"ÐÞðþ".contains(c) => {
                c.into()
            }
            _ => greek(c).map_or_else(|| format!("{{[}}U+{:04X}{{]}}", u32::from(c)), maths),
        };
    }
    escaped
}

fn greek(letter: char) -> Option<&'static str> {
    GREEK.iter().find_map(|&(first, commands)| {
        commands.split_whitespace().nth(u32::from(letter).checked_sub(first.into())? as usize)
    })
}

#[cfg(test)]
mod tests {
    use super::escape;

    #[test]
    fn what_latex_would_obey_or_refuse_is_escaped() {
        assert_eq!(escape(r"a_b% \x{y}"), r"a\_b\% \textbackslash{}x\{y\}");
        assert_eq!(escape("[1] a--b <"), r"{[}1{]} a-\/-b \ensuremath{<}");
        assert_eq!(
            escape("αωΩ é 中"),
            r"\ensuremath{\alpha}\ensuremath{\omega}\ensuremath{\Omega} é {[}U+4E2D{]}"
        );
    }
}
