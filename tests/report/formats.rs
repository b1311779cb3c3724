//! Names and completions stay text in every file.

use super::*;

#[test]
fn a_spreadsheet_is_given_no_formula() {
    let rows = Folder::awkward().rows();
    let arms: Vec<&str> = rows[..8].iter().map(|row| &*row.0["arm"]).collect();
    assert_eq!(arms[..5], ["base", "'=1+1", "a_b%", AWKWARD[3], AWKWARD[4]]);
    assert_eq!([arms[6], &rows[16].0["benchmark"]], ["'@中文\\n\\u{1b}[0m", "'-b_2 <&>"]);
}

#[test]
fn markdown_keeps_its_columns_and_has_no_markup() {
    let text = Folder::awkward().read("summary.md");
    assert_has(
        &text,
        &["# &lt;trial&gt; &amp; error\n", r"| &lt;b&gt;x&lt;/b&gt; \| y &amp; \*z\* | 3 |", r"| a\_b% |"],
    );
    assert!(!text.contains('<'));
    for table in text.split("\n\n").filter(|block| block.starts_with('|')) {
        let bars: Vec<usize> =
            table.lines().map(|line| line.replace(r"\|", "").matches('|').count()).collect();
        assert_eq!(bars, [bars[0]; 10]);
    }
}

#[test]
fn the_page_and_the_figures_have_no_tag_but_their_own() {
    let folder = Folder::awkward();
    let page = folder.read("report.html");
    assert_has(
        &page,
        &["&lt;script&gt;document.title", "<th scope=\"row\">=1+1</th>", "<th scope=\"row\">a_b%</th>"],
    );
    for text in [page, folder.read("figures/accuracy-steps.svg"), folder.read("figures/differences.svg")] {
        assert!(!["<script", "<img", "<b>", "<trial", "\u{1b}"].iter().any(|tag| text.contains(tag)));
    }
    assert!(!folder.report(&[]).contains('\u{1b}'));
}

#[test]
fn every_arm_of_a_large_study_is_drawn_beside_the_baseline() {
    let names: Vec<String> = (0..10).map(|arm| format!("arm-{arm}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let folder = Folder::of_study(&names, 1, |_, _| Some(Run::new(&[0.1, 0.5])));
    folder.report(&[]);
    assert_has(&folder.read("figures/entropy.svg"), &names[..6]);
    assert_has(&folder.read("figures/entropy.2.svg"), &[&names[..1], &names[6..]].concat());
}

#[test]
#[ignore = "needs pdflatex"]
fn latex_compiles_the_tables_alone_and_in_a_paper() {
    let folder = Folder::awkward();
    assert_has(&folder.read("summary.tex"), &[" =1+1 & 3 &", r" a\_b\% & 3 &"]);
    let paper = "\\documentclass{article}\\begin{document}\\input{summary}\\typeout{the paper goes on}\\end{document}";
    folder.0.write("out/paper.tex", paper);
    for (file, phrase) in
        [("summary.tex", "Output written on summary.pdf"), ("paper.tex", "the paper goes on")]
    {
        let mut latex = std::process::Command::new("pdflatex");
        latex
            .args(["-interaction=nonstopmode", "-halt-on-error", file])
            .current_dir(folder.0.path().join("out"));
        let output = latex.output().unwrap();
        let log = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && log.contains(phrase), "{log}");
    }
}
