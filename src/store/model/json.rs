//! JSON in the normal form that MySQL returns.

use std::io::Write;

use serde_json::Value as Json;

use super::value::Value;

/// Checks `text` and appends its normal form: one space after each comma and colon, and keys in
/// order of length and then of bytes, where the last of a repeated key wins.
pub(super) fn normalize(text: &[u8], out: &mut Vec<u8>) -> serde_json::Result<()> {
    write(&serde_json::from_slice(text)?, out);
    Ok(())
}

fn write(json: &Json, out: &mut Vec<u8>) {
    let separator = |position| if position > 0 { &b", "[..] } else { b"" };
    match json {
        Json::Array(items) => {
            out.push(b'[');
            for (position, item) in items.iter().enumerate() {
                out.extend_from_slice(separator(position));
                write(item, out);
            }
            out.push(b']');
        }
        Json::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|&(key, _)| (key.len(), key));
            out.push(b'{');
            for (position, (key, item)) in members.into_iter().enumerate() {
                out.extend_from_slice(separator(position));
                let _ = write!(out, "{}: ", Json::from(key.as_str()));
                write(item, out);
            }
            out.push(b'}');
        }
        Json::Number(number) if number.is_f64() => {
            let start = out.len();
            Value::Double(number.as_f64().unwrap_or_default()).write_text(out);
            if !out[start..].iter().any(|byte| matches!(byte, b'.' | b'e')) {
                out.extend_from_slice(b".0");
            }
        }
        scalar => drop(write!(out, "{scalar}")),
    }
}
