//! Telling when two arms would train alike.

use progrs_core::Component;
use progrs_core::coherence::Windowed;
use serde_json::Value;

use crate::Config;

/// The config less what cannot change the weights that it trains. Arms with equal values are one experiment.
pub fn training_identity(config: &Config) -> String {
    let mut json = serde_json::to_value(config).unwrap_or_default();
    let mut ignored = vec!["eval", "prm", "reward.monitor"];
    ignored.extend(crate::run::FREE_KEYS.iter().filter(|&&key| key != "train.steps"));
    let (reward, coherence) = (&config.reward, &config.reward.coherence);
    let is_zero = |param| coherence.params.get(param).and_then(Value::as_f64) == Some(0.0);
    if reward.lambda_prm == 0.0 {
        ignored.extend(["reward.step_separator", "reward.scorer", "reward.coherence", "reward.centering"]);
    } else if coherence.name == Windowed::NAME && is_zero("alpha_coh") {
        ignored.extend(["reward.coherence.lambda_var", "reward.coherence.windows"]);
    }
    for key in ignored {
        json.pointer_mut(&format!("/{}", key.replace('.', "/"))).map(Value::take);
    }
    json.to_string()
}
