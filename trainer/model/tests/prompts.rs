//! Prompt ids, stop tokens and decoding.

use progrs_model::{Prompt, Result, Tokenizer};
use serde_json::json;

use crate::fixtures::{FAMILIES, Scratch, assert_refused, tiny};
use crate::reference::{Answers, Cases};

const BEGIN: u32 = 267;
const END: u32 = 268;
const DONE: u32 = 270;

fn load(model: &Scratch) -> Result<Tokenizer> {
    Tokenizer::load(&model.files()?)
}

fn render(template: &str) -> Result<String> {
    let model = Scratch::model("qwen3").write("chat_template.jinja", template);
    Ok(load(&model)?.encode_chat(None, "hi")?.text)
}

/// The expected ids are `tokenizer(text)` and `apply_chat_template`, from `make_expected.py`.
#[test]
fn prompt_ids_equal_those_of_transformers() {
    for family in FAMILIES {
        let ids = Cases::committed().prompt_ids(&Tokenizer::load(&tiny(family)).unwrap());
        assert_eq!(ids, Answers::committed(family).facts["prompt_ids"], "{family}");
    }
}

#[test]
fn bos_comes_exactly_once() {
    let tokenizer = Tokenizer::load(&tiny("llama")).unwrap();
    for Prompt { ids, .. } in
        [tokenizer.encode_plain("hi").unwrap(), tokenizer.encode_chat(None, "hi").unwrap()]
    {
        assert_eq!(ids.iter().rposition(|id| *id == BEGIN), Some(0), "{ids:?}");
    }
}

#[test]
fn stop_tokens_are_gathered_from_every_file() {
    for family in FAMILIES {
        assert_eq!(Tokenizer::load(&tiny(family)).unwrap().stop_ids(), [END, DONE], "{family}");
    }
    let model = Scratch::model("qwen2").set("generation_config.json", json!({"eos_token_id": [9, 5]}));
    assert_eq!(load(&model).unwrap().stop_ids(), [5, 9, END, DONE]);
    let model = model.set("generation_config.json", json!({"eos_token_id": "</s>"}));
    assert_refused(load(&model), &["generation_config.json", "eos_token_id"]);
}

#[test]
fn decoding_drops_special_and_unknown_ids() {
    let tokenizer = Tokenizer::load(&tiny("llama")).unwrap();
    let mut ids = tokenizer.encode_plain("½ is 0.5\n\n").unwrap().ids;
    ids.extend([DONE + 1, DONE, u32::MAX]);
    assert_eq!(tokenizer.decode(&ids).unwrap(), "½ is 0.5\n\n");
    assert_eq!(tokenizer.decode(&ids[..2]).unwrap(), "\u{fffd}", "half of a character");
}

#[test]
fn templates_have_what_transformers_gives_them() {
    assert_eq!(render("{{ strftime_now('%d %b %Y') }}").unwrap(), "26 Jul 2024");
    assert_eq!(render("{{ {'a': ['<é>']} | tojson(indent=1) }}").unwrap(), "{\n \"a\": [\n  \"<é>\"\n ]\n}");
    assert_eq!(render("{%- generation %}a{% endgeneration -%} {{ pad_token }}").unwrap(), "a<|end|>");
    assert_eq!(render("\u{feff}  {% if true %}\r\na\r\n{% endif %}\r\n").unwrap(), "a\n");
}

#[test]
fn the_default_of_several_named_templates_is_used() {
    let named = json!([{"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"}]);
    let model = Scratch::model("qwen2").set("tokenizer_config.json", json!({"chat_template": named}));
    assert_eq!(load(&model).unwrap().encode_chat(None, "hi").unwrap().text, "b");
}

#[test]
fn a_missing_or_faulty_template_fails_only_chats() {
    let missing = Scratch::model("qwen3").remove("chat_template.jinja");
    let faulty = Scratch::model("qwen3").write("chat_template.jinja", "{% for %}");
    for (model, cause) in [(missing, "prompt.chat = false"), (faulty, "chat_template.jinja")] {
        let tokenizer = load(&model).unwrap();
        assert_refused(tokenizer.encode_chat(None, "hi"), &[cause]);
        assert_eq!(tokenizer.encode_plain("hi").unwrap().ids.len(), 2);
    }
    assert_refused(render("{{ raise_exception('no system role') }}"), &["no system role"]);
    assert_refused(render(""), &["has no tokens"]);
}

#[test]
fn a_missing_or_damaged_tokenizer_is_named() {
    assert_refused(load(&Scratch::model("qwen2").remove("tokenizer.json")), &["has no tokenizer.json"]);
    assert_refused(
        load(&Scratch::model("qwen2").write("tokenizer.json", "{")),
        &["tokenizer.json", "line 1"],
    );
}
