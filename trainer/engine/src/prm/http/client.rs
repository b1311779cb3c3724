//! Posting to one server, with a time limit, bounded retries and a key that no message shows.

use std::error::Error;
use std::time::Duration;
use std::{env, iter, thread};

use reqwest::header::RETRY_AFTER;
use reqwest::{StatusCode, Url, redirect};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// Where vLLM itself looks for its key.
const USUAL_KEY: &str = "VLLM_API_KEY";
/// The pause before the first retry. It doubles with each.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The most characters of a failure that are shown.
const SHOWN: usize = 400;

/// The `/pooling` route of the server at `url`, which may end in that route, or in the `/v1` of other routes.
pub(super) fn endpoint(url: &str) -> Result<Url, &'static str> {
    let mut url = Url::parse(url.trim())
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or("must be an address such as http://gpu-box:8000")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(
            "must have no user, password or query, as a run stores it; give a key through `api_key_env`",
        );
    }
    let root = url.path().trim_end_matches('/').trim_end_matches("/pooling").trim_end_matches("/v1");
    url.set_path(&format!("{root}/pooling"));
    Ok(url)
}

/// The key in the variable `name`, or in the usual one if that is set.
pub(super) fn key(name: Option<&str>) -> Result<Option<String>, String> {
    let variable = name.unwrap_or(USUAL_KEY);
    let key = env::var_os(variable).unwrap_or_default().to_string_lossy().trim().to_owned();
    match key.is_empty() {
        true if name.is_none() => Ok(None),
        true => Err(format!("the environment variable {variable}, which `api_key_env` names, is not set")),
        false if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(key)),
        false => Err(format!("the key in {variable} has a character that a header cannot carry")),
    }
}

struct Failure {
    cause: String,
    /// If another attempt may succeed, the least that the server wants before it.
    retry_after: Option<Duration>,
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let cause = match iter::successors(Some(&error as &dyn Error), |&error| error.source()).last() {
            Some(root) if !error.is_timeout() => root.to_string(),
            _ => "no whole answer came within `timeout_seconds`".to_owned(),
        };
        Self { cause, retry_after: Some(Duration::ZERO) }
    }
}

pub(super) struct Client {
    http: reqwest::Client,
    runtime: Runtime,
    url: Url,
    key: Option<String>,
    retries: usize,
}

impl Client {
    pub fn new(
        url: &str,
        key_name: Option<&str>,
        timeout: Duration,
        retries: usize,
    ) -> progrs_core::Result<Self> {
        // A redirect would take the rollouts somewhere that the config does not name. No connection is
        // kept, as the runtime sleeps between calls and would not see the server close it.
        let http = reqwest::Client::builder()
            .timeout(timeout)
            .redirect(redirect::Policy::none())
            .pool_max_idle_per_host(0);
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { http: http.build()?, runtime, url: endpoint(url)?, key: key(key_name)?, retries })
    }

    /// Posts `request`, and has `read` make sense of an answer of up to `most_bytes`. Nonsense is not retried.
    pub fn post<T>(
        &self,
        request: &Value,
        most_bytes: usize,
        read: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, String> {
        let (mut attempts, mut pause) = (1, FIRST_PAUSE);
        loop {
            match self.runtime.block_on(self.attempt(request, most_bytes)) {
                Ok(body) => return read(&body).map_err(|cause| self.describe(&cause)),
                Err(Failure { cause, retry_after: Some(asked) }) if attempts <= self.retries => {
                    let wait = pause.max(asked).min(LONGEST_PAUSE);
                    tracing::warn!("{}; trying again in {wait:?}", self.describe(&cause));
                    thread::sleep(wait);
                    (attempts, pause) = (attempts + 1, 2 * wait);
                }
                Err(Failure { cause, .. }) if attempts == 1 => return Err(self.describe(&cause)),
                Err(Failure { cause, .. }) => {
                    return Err(format!("{} (after {attempts} attempts)", self.describe(&cause)));
                }
            }
        }
    }

    async fn attempt(&self, request: &Value, most_bytes: usize) -> Result<Vec<u8>, Failure> {
        let mut post = self.http.post(self.url.clone()).json(request);
        if let Some(key) = &self.key {
            post = post.bearer_auth(key);
        }
        let (mut response, mut body) = (post.send().await?, Vec::new());
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            if body.len() > most_bytes {
                let cause = format!("the answer has over {most_bytes} bytes, more than step scores could");
                return Err(Failure { cause, retry_after: None });
            }
        }
        let status = response.status();
        let said = match status {
            StatusCode::OK => return Ok(body),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                format!(
                    "the key is missing or wrong; it is read from {USUAL_KEY}, or from what `api_key_env` names"
                )
            }
            // Printing JSON anew undoes any escapes that would hide the key from `describe`.
            _ => serde_json::from_slice(&body)
                .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |json: Value| json.to_string()),
        };
        let passing = status.is_server_error()
            || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure {
            cause: format!("{status}: {said}"),
            retry_after: passing.then(|| Duration::from_secs(asked.unwrap_or(0))),
        })
    }

    /// `cause` may quote the server, and the server may quote the key.
    fn describe(&self, cause: &str) -> String {
        let spellings =
            self.key.iter().flat_map(|key| [key.replace('\\', r"\\").replace('"', "\\\""), key.clone()]);
        let cause = spellings.fold(cause.to_owned(), |cause, key| cause.replace(&key, "[key]"));
        let shown: String = cause.chars().take(SHOWN).map(|c| if c.is_control() { ' ' } else { c }).collect();
        format!("{}: {shown}", self.url)
    }
}

#[cfg(test)]
mod tests {
    use super::endpoint;

    #[test]
    fn every_usual_spelling_of_an_address_leads_to_the_route() {
        for tail in ["", "/", "/v1", "/v1/", "/pooling", "/v1/pooling "] {
            assert_eq!(
                endpoint(&format!("HTTP://box:8000{tail}")).unwrap().as_str(),
                "http://box:8000/pooling"
            );
        }
        assert_eq!(endpoint("https://box/prm/v1").unwrap().as_str(), "https://box/prm/pooling");
        for refused in ["", "box:8000", "ftp://box", "http://me:secret@box", "http://box?key=secret"] {
            assert!(endpoint(refused).is_err(), "{refused}");
        }
    }
}
