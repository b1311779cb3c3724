//! What the model is asked, where its rollouts end, and what of them is graded.

use serde_json::{Value, json};

use super::watch::verifier_script;
use super::{Project, numbers};

const PLAIN_TURNS: &str = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ '\\n' }}{% endfor %}";
const COMMAND: &str = r#"reward.verifier={type="command", command=["python3", "verify.py"]}"#;

/// The prompt that `check` shows.
fn prompt(project: &Project, sets: &[&str]) -> String {
    let report = project.check(sets).succeeds().stdout;
    let lines = report.split_once("The first prompt:\n").unwrap().1.lines();
    lines.map(|line| line[1..].trim_start()).collect::<Vec<_>>().join("\n").trim_end().into()
}

fn with_solutions() -> Project {
    let project = Project::new();
    let row = |n: u32| json!({"question": format!("{n} + 1?"), "answer": format!("<<{n}+1=0>>So.\n#### {}", n + 1), "unit": "cm"});
    let rows = [row(1), json!({"question": "1+1 ?", "answer": "Again.\n#### 2"}), row(2), row(3), row(4)];
    project.0.write("problems.jsonl", rows.map(|row| format!("{row}\n")).concat());
    project.set_template("llama", PLAIN_TURNS);
    project
}

#[test]
fn examples_are_turns_or_text_and_never_the_problem_that_is_asked() {
    let project = with_solutions();
    let turns = "user: 2 + 1?\nassistant: So.\n#### 3\nuser: 3 + 1?\nassistant: So.\n#### 4\nuser: 1 + 1?";
    assert_eq!(prompt(&project, &["prompt.examples=2"]), turns);
    let plain = ["prompt.examples=1", "prompt.chat=false", "prompt.template=Q: {problem} in {unit}\nA:"];
    assert_eq!(prompt(&project, &plain), "Q: 2 + 1? in cm\nA: So.\n#### 3\n\nQ: 1 + 1? in cm\nA:");
    project.check(&plain).prints(&["no `unit`: its place in prompt.template is left empty (1 of 5"]);
    project.check(&plain[..2]).fails_with(&["prompt.template", "rollout.stop"]);
    project.check(&["prompt.examples=5"]).fails_with(&["only 4 problems that have a worked solution"]);
}

#[test]
fn examples_from_a_file_are_held_to_their_hash() {
    let project = Project::new();
    project.check(&["prompt.examples=1"]).fails_with(&["only 0 problems", "prompt.examples_from"]);
    project.0.write("worked.csv", "problem,solution\nSay a.,Thus \\boxed{a}.\n");
    let sets = ["prompt.examples=1", "prompt.examples_from=worked.csv"];
    assert!(prompt(&project, &sets).contains("Thus \\boxed{a}."));
    project.train("run", &sets);
    project.0.write("worked.csv", "problem,solution\nSay a.,Hence \\boxed{a}.\n");
    project.attempt("run", &sets).fails_with(&["examples has changed"]);
}

#[test]
fn variables_reach_the_chat_template() {
    let project = Project::new();
    let [default, without] = [&[][..], &["prompt.template_variables.enable_thinking=false"]]
        .map(|sets| prompt(&project, &[&["model.id=qwen3"], sets].concat()));
    assert_ne!(default, without);
    project.set_template("llama", "{{ tone.word }} {{ messages[-1].content }}");
    assert_eq!(prompt(&project, &["prompt.template_variables.tone.word=Well"]), "Well Say e.");
    project
        .check(&["prompt.template_variables={tone={}, mood=1}"])
        .prints(&["template_variables.mood has no effect"]);
}

#[test]
fn problems_that_differ_only_in_a_column_are_evaluated_apart() {
    let project = Project::new();
    project.0.write("pairs.csv", "problem,answer,passage\nWho?,e,One\nWho?,e,Another one\n");
    let sets = ["--set", "eval.benchmarks=pairs.csv", "--set", "prompt.template={passage} {problem}"];
    project.0.run(&[&["eval", "tiny.toml", "--out", "out"], &sets[..]].concat()).succeeds();
    let mut contexts: Vec<_> =
        project.log("out", "generations").iter().map(|line| line["context"].to_string()).collect();
    contexts.sort();
    assert_eq!(contexts, [r#"["passage: Another one"]"#, r#"["passage: One"]"#]);
}

#[test]
fn reasoning_that_the_prompt_opened_and_the_rollout_never_closed_has_no_answer() {
    let project = Project::new();
    project.set_template("llama", &format!("{PLAIN_TURNS}assistant: <think>{{{{ '\\n' }}}}"));
    project.attempt("run", &["eval.benchmarks=problems.jsonl", "eval.temperature=1.0"]).succeeds();
    let groups = project.log("run", "rollouts");
    assert!(groups.iter().any(|group| group["completions"].to_string().contains('e')));
    assert!(
        project
            .log("run", "metrics")
            .iter()
            .chain(&project.log("run", "eval"))
            .all(|line| line["no_answer"] == 1.0)
    );

    // The stored forms are graded alike by the other commands.
    let evaluated = project.0.run(&["eval", "run", "--json", "--out", "out"]).succeeds().rows();
    assert_eq!(evaluated[0]["benchmarks"][0]["no_answer"], 1.0);
    for (command, file) in [("verify", "out/generations.jsonl"), ("score", "run/rollouts.jsonl")] {
        let graded = project.0.run(&[command, file, "--config", "tiny.toml"]).succeeds().stdout;
        assert!(
            graded.contains("no_answer") && !graded.contains("true") && !graded.contains(r#":"correct""#),
            "{graded}"
        );
    }
}

#[test]
fn only_unclosed_reasoning_loses_its_answer() {
    let project = Project::new();
    let responses = [r"maybe \boxed{4}, wait", r"so </think> \boxed{4}", r"\boxed{4}</think>"];
    project.0.write(
        "rows.jsonl",
        responses.map(|text| format!("{}\n", json!({"gold": "4", "response": text}))).concat(),
    );
    let rows = project.0.run(&["verify", "rows.jsonl", "--set", "reward.open_think=true"]).succeeds().rows();
    assert_eq!(
        rows.iter().map(|row| &row["verdict"]).collect::<Vec<_>>(),
        ["no_answer", "correct", "no_answer"]
    );
    let prompts = [
        "a<think>\n",
        "<think>\nOkay,",
        "Use <think> tags.\nA:",
        "<think>\n\n</think>\n\n",
        "<think>\nx\nQ: y",
    ];
    assert_eq!(prompts.map(progrs::opens_think), [true, true, false, false, false]);
}

#[test]
fn components_see_which_rollouts_were_cut_off() {
    let project = Project::new();
    project.0.write("verify.py", verifier_script("r['cut_off']"));
    let sets = [
        COMMAND,
        "rollout.stop=['e']",
        "eval.benchmarks=problems.jsonl",
        "eval.temperature=1.0",
        "eval.samples=4",
    ];
    project.train("run", &sets);
    let groups = project.log("run", "rollouts");
    assert!(groups.iter().all(|group| group["correct"] == group["cut_off"]));
    assert!(
        ["true", "false"]
            .iter()
            .all(|mark| groups.iter().any(|group| group["cut_off"].to_string().contains(mark)))
    );
    for line in project.log("run", "eval") {
        assert!((super::number(&line["pass_at_1"]) - super::number(&line["cut_off"])).abs() < 1e-12);
    }
    let replayed = project.0.run(&["replay", "run", "--json"]).succeeds().rows();
    assert!(replayed.iter().all(|group| group["before"] == group["after"]));
}

#[test]
fn a_special_token_among_the_stop_strings_ends_rollouts() {
    let project = Project::new();
    let sets = [
        "model.id=qwen2",
        "rollout.max_new_tokens=200",
        "rollout.temperature=5.0",
        "rollout.group_size=40",
        "train.steps=1",
    ];
    let lengths = |run, stop| {
        project.train(run, &[&sets[..], &[stop]].concat());
        project.log(run, "rollouts").iter().flat_map(|group| numbers(&group["tokens"])).collect::<Vec<_>>()
    };
    let (free, stopped) =
        (lengths("free", "rollout.stop=[]"), lengths("stopped", "rollout.stop=['<|turn|>']"));
    assert!(free.iter().zip(&stopped).all(|(free, stopped)| stopped <= free) && free != stopped);
    project
        .check(&["model.id=qwen2", "rollout.stop=['<|turn|>user']"])
        .fails_with(&["rollout.stop", "alone"]);
}

#[test]
fn the_length_penalty_follows_the_context_where_that_cuts_earlier() {
    let project = Project::new();
    project.edit_json("llama/config.json", |config| config["max_position_embeddings"] = 30.into());
    project.train("run", &["prompt.chat=false", "rollout.length_penalty=true", "rollout.max_new_tokens=500"]);
    let groups = project.log("run", "rollouts");
    let cut = |group: &Value| {
        let marks = group["cut_off"].as_array().unwrap().clone();
        marks
            .into_iter()
            .zip(numbers(&group["penalties"]))
            .filter(|(mark, _)| mark == true)
            .map(|(_, penalty)| penalty)
    };
    let penalties: Vec<f64> = groups.iter().flat_map(|group| Vec::from_iter(cut(group))).collect();
    assert!(!penalties.is_empty() && penalties.iter().all(|&penalty| penalty == -1.0), "{penalties:?}");
}

#[test]
fn a_runs_own_prompt_stops_and_verifier_apply_to_its_evaluation_unless_overridden() {
    let project = with_solutions();
    let own =
        ["prompt.chat=false", "prompt.examples=1", "prompt.template=Q: {problem}", "rollout.stop=['t']"];
    project.train("run", &[&own[..], &["eval.benchmarks=problems.jsonl", "eval.limit=1"]].concat());
    let results =
        |args: &[&str]| project.0.run(&[&["eval", "--json"], args].concat()).succeeds().rows().remove(0);
    let mut last = project.log("run", "eval").pop().unwrap();
    last.as_object_mut().unwrap().shift_remove("step");
    let alone = results(&["run"]);
    assert_eq!(alone["benchmarks"][0], last);

    let preset = ["eval", "--set", "eval.benchmarks=problems.jsonl", "--set", "eval.max_new_tokens=20"];
    for model in ["run", "run/model"] {
        let with_preset = results(&[&preset[..], &["--model", model]].concat());
        assert_eq!(
            (&with_preset["conditions"], &with_preset["verifier"]),
            (&alone["conditions"], &alone["verifier"])
        );
        assert_eq!(with_preset["benchmarks"][0]["problems"], 5);
    }
    let overridden = results(&[&preset[..], &["--model", "run", "--set", "rollout.stop=['u']"]].concat());
    assert_eq!(overridden["conditions"]["rollout.stop"], json!(["u"]));
    assert_eq!(overridden["conditions"]["prompt.template"], "Q: {problem}");
}
