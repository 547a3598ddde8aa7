//! Showing people text that a model or a tool wrote.

/// Text that only shows. Control characters, and those that reorder or hide text, are spelled out.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}');
        if reorders || (character.is_control() && character != '\n' && character != '\t') {
            cleaned.extend(character.escape_default());
        } else {
            cleaned.push(character);
        }
    }
    cleaned
}

/// Cleaned, on one line of at most `width` characters.
pub fn brief(text: &str, width: usize) -> String {
    let start: String = text.trim().chars().take(width + 1).collect();
    let line = clean(&start).replace(['\n', '\t'], " ");
    if line.chars().count() > width { line.chars().take(width - 1).chain(['…']).collect() } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_are_spelled_out() {
        assert_eq!(clean("a\x1b[2Jb\r\nc\rd\u{9b}\u{202e}é\t"), "a\\u{1b}[2Jb\nc\\rd\\u{9b}\\u{202e}é\t");
        assert_eq!(brief("one\ntwo three", 8), "one two…");
    }
}
