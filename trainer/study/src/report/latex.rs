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
    let floats: String = tables.iter().map(float).collect();
    format!("{OPENING}{floats}\n\\progrsclose\n")
}

fn float(table: &Table) -> String {
    let line = |cells: &Vec<String>| {
        format!("{} \\\\\n", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" & "))
    };
    let layout: String =
        table.columns.iter().map(|column| if column.is_figures { 'r' } else { 'l' }).collect();
    let (head, body) = (line(&table.headings()), table.rows.iter().map(line).collect::<String>());
    let (title, caption) = (escape(&table.title), escape(&table.caption));
    format!(
        "\n\\begin{{table}}[htbp]\n\\centering\\footnotesize\n\\caption{{{title}. {caption}}}\n\\smallskip\n\
         \\begin{{tabular}}{{{layout}}}\n\\toprule\n{head}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n\\end{{table}}\n"
    )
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
