//! Turns the bytes of a file or of a request's body into text.

use std::borrow::Cow;

use super::Problem;

/// Decodes UTF-8, or UTF-16 where a byte order mark says so, as in the files that PowerShell saves.
///
/// Invalid bytes are refused rather than replaced, because what is read may stay in the log for good.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let (text, encoding, had_errors) = encoding_rs::UTF_8.decode(bytes);
    if !had_errors {
        return Ok(text);
    }
    // The decoder does not say where it failed, but it leaves a replacement character there.
    let line = text.split('\n').position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1;
    let fix = if encoding == encoding_rs::UTF_8 {
        "save it as UTF-8, or if it is Latin-1, convert it with `iconv -f latin1 -t utf-8`"
    } else {
        "save it again, as UTF-8"
    };
    Err(Problem::at_line(line as u32, format!("this text is not valid {}; {fix}", encoding.name())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_dropped() {
        let marked = "\u{feff}owner: Zoë";
        for bytes in [marked.into(), utf16(marked, u16::to_le_bytes), utf16(marked, u16::to_be_bytes)] {
            assert_eq!(decode_text(&bytes).unwrap(), "owner: Zoë");
        }
    }

    #[test]
    fn a_replacement_character_that_was_written_on_purpose_is_kept() {
        assert_eq!(decode_text("a\u{fffd}".as_bytes()).unwrap(), "a\u{fffd}");
    }

    #[test]
    fn invalid_bytes_are_refused_with_their_line() {
        let mut cut_short = utf16("\u{feff}a\nb\nc", u16::to_le_bytes);
        cut_short.pop();
        for (bytes, start) in [
            (&b"name: a\nowner: Zo\xeb\n"[..], "line 2: this text is not valid UTF-8;"),
            (&cut_short, "line 3: this text is not valid UTF-16LE;"),
        ] {
            let message = decode_text(bytes).unwrap_err().to_string();
            assert!(message.starts_with(start), "{message}");
        }
    }
}
