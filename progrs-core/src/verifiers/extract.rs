//! Finding the final answer in a response.

/// What follows the model's private reasoning: nothing, if a `<think>` is still open.
pub fn after_reasoning(response: &str) -> &str {
    let visible = response.rsplit_once("</think>").map_or(response, |(_, after)| after);
    visible.split_once("<think>").map_or(visible, |(before, _)| before)
}

/// The last box, or else what follows the last marker.
pub fn stated(text: &str) -> Option<&str> {
    if let Some((_, rest)) = text.rsplit_once("\\boxed{") {
        let mut depth = 1;
        let end = rest.find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        })?;
        return Some(rest[..end].trim());
    }
    let (_, rest) = ["####", "Answer:", "answer is"].iter().find_map(|marker| text.rsplit_once(marker))?;
    rest.trim().lines().next().map(|line| line.trim_matches(['*', ' ', ':', '$']).trim_end_matches('.'))
}
