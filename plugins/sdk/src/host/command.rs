//! `type = "command"`: a component in any language, as a program that speaks the line protocol.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use progrs_core::{Context, Descriptor, Kind, ParamError, Params};
use serde_json::json;

use super::remote::{self, Program};
use super::{Options, hash_file, schema};

/// The name of the component.
pub const COMMAND: &str = "command";

pub fn describe(kind: Kind, options: Options) -> Descriptor {
    let schema = json!({
        "type": "object",
        "required": ["command"],
        "properties": {
            "command": {
                "type": "array",
                "items": { "type": "string", "format": "argument" },
                "description": "The program and its arguments, such as [\"python3\", \"verify.py\"].",
            },
            "params": { "type": "object", "description": "A table that is passed on with every batch." },
        },
    });
    let rules = schema.clone();
    let check = move |params: &Params| {
        ParamError::refuse_unknown(params, &rules)?;
        let params = schema::apply(&rules, params)?;
        find_program(words(&params).next().unwrap_or_default())
            .map_err(|why| ParamError::new("command", why))?;
        match script(&Vec::from_iter(words(&params))).filter(|script| !Path::new(script).exists()) {
            Some(script) => Err(ParamError::new("command", format!("there is no script `{script}`"))),
            None => Ok(params),
        }
    };
    let build = move |params: &Params, context: &Context| {
        let program = Program {
            executable: words(params).next().unwrap_or_default().into(),
            arguments: words(params).skip(1).map(Into::into).collect(),
            files: command_files(params)?,
            advice: "",
            options: options.clone(),
        };
        let passed = params.get("params").and_then(|table| table.as_object()).cloned().unwrap_or_default();
        remote::build(program, kind, None, passed, context)
    };
    Descriptor {
        kind,
        name: COMMAND.into(),
        summary: "A program in any language, which is sent a JSON line per batch".into(),
        origin: env!("CARGO_PKG_NAME").into(),
        schema,
        check: Arc::new(check),
        build: Arc::new(build),
    }
}

/// The words of a `command` component's command line that are the paths of files, with their hashes.
pub fn command_files(params: &Params) -> std::io::Result<Vec<(PathBuf, String)>> {
    let files = words(params).map(Path::new).filter(|path| path.is_file());
    let name = |path: &Path, error| std::io::Error::other(format!("{}: {error}", path.display()));
    files.map(|path| Ok((path.into(), hash_file(path).map_err(|error| name(path, error))?))).collect()
}

fn words(params: &Params) -> impl Iterator<Item = &str> {
    params.get("command").and_then(|words| words.as_array()).into_iter().flatten().filter_map(|w| w.as_str())
}

/// The file that a command line has an interpreter run, if it plainly does.
fn script<'a>(words: &[&'a str]) -> Option<&'a str> {
    const INTERPRETERS: [&str; 13] = [
        "python", "pypy", "uv", "sh", "bash", "zsh", "node", "deno", "ruby", "perl", "lua", "julia",
        "Rscript",
    ];
    let (program, arguments) = words.split_first()?;
    let name = program.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    // After these options come a module's name or code.
    let mut arguments = arguments.iter().take_while(|word| !["-c", "-m", "-e"].contains(word));
    let is_path =
        |word: &&&str| word.contains(['.', '/']) && !word.starts_with('-') && !word.contains([' ', '=', ':']);
    arguments.find(is_path).copied().filter(|_| INTERPRETERS.contains(&name))
}

fn find_program(program: &str) -> Result<(), String> {
    let on_path = |folders| std::env::split_paths(&folders).any(|folder| folder.join(program).is_file());
    let found = match program.contains('/') {
        true => Path::new(program).is_file(),
        false => std::env::var_os("PATH").is_none_or(on_path),
    };
    match found {
        true => Ok(()),
        false if program.is_empty() => Err("must start with a program".into()),
        false if program.contains(' ') => {
            let words: Vec<&str> = program.split_whitespace().collect();
            Err(format!(
                "there is no program `{program}`; each argument is an item of its own, as in {words:?}"
            ))
        }
        false => Err(format!("there is no program `{program}`")),
    }
}
