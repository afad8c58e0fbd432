//! Steps over a pod's `managedFields`. They are about half of a review, and all short strings,
//! which `serde_json` is slow to skip. Nothing here reads them.

use std::borrow::Cow;

use memchr::{memchr2, memmem};

/// It cannot be inside a string, where its second quote would be escaped.
const OPENING: &[u8] = br#""managedFields":["#;

/// A copy of a larger review would escape the budget for large bodies.
const MAX_COPY_BYTES: usize = 64 << 10;

/// `json` with an empty list for `managedFields`, or as it is if that list's end is in any doubt.
pub(crate) fn emptied(json: &str) -> Cow<'_, str> {
    around_the_items(json).map_or(json.into(), |parts| parts.concat().into())
}

fn around_the_items(json: &str) -> Option<[&str; 2]> {
    if json.len() > MAX_COPY_BYTES {
        return None;
    }
    let start = memmem::find(json.as_bytes(), OPENING)? + OPENING.len();
    let (before, rest) = json.split_at_checked(start)?;
    let (items, after) = rest.split_at_checked(memchr2(b'[', b']', rest.as_bytes())?)?;
    // After two backslashes, one byte back does not tell whether a quote is escaped.
    let is_plain = after.starts_with(']') && memmem::find(items.as_bytes(), br"\\").is_none();
    (is_plain && !ends_in_a_string(items.as_bytes())).then_some([before, after])
}

/// Counts in a byte and with no branch, which lets the compiler use vector instructions.
#[expect(clippy::needless_bitwise_bool, reason = "`&&` is a branch")]
fn ends_in_a_string(json: &[u8]) -> bool {
    let Some((&first, rest)) = json.split_first() else {
        return false;
    };
    let pairs = json.iter().zip(rest);
    let quotes = pairs.map(|(&before, &byte)| u8::from((byte == b'"') & (before != b'\\')));
    quotes.fold(u8::from(first == b'"'), u8::wrapping_add) % 2 == 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn pod(items: &str) -> String {
        format!(r#"{{"managedFields":[{items}],"spec":{{"containers":[{{}}]}}}}"#)
    }

    #[test]
    fn the_list_is_emptied_only_where_its_end_is_certain() {
        for (items, is_emptied) in [
            (r#"{"fieldsV1":{"k:{\"name\":\"é\"}":{".":{}}}},{}"#, true),
            (r#"{"manager":"a]"}"#, false),
            (r#"{"manager":"a\"]"}"#, false),
            (r#"{"manager":"a\\","time":"]"}"#, false),
            (r#"{"list":[]}"#, false),
            (r#""]""#, false),
            (&format!(r#"{{"a":"{}"}}"#, "x".repeat(64 << 10)), false),
        ] {
            let expected = pod(if is_emptied { "" } else { items });
            assert_eq!(emptied(&pod(items)), expected);
        }
    }

    #[test]
    fn a_copy_in_an_annotation_stays() {
        let annotations = json!({"last-applied": pod("{}")}).to_string();
        assert_eq!(emptied(&annotations), annotations);
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let text = r#"[a"\\\[\]]{0,3}"#;
        text.prop_map(Value::from)
            .prop_recursive(2, 8, 3, move |inner| {
                prop_oneof![
                    1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                    4 => prop::collection::vec((text, inner), 0..3).prop_map(Value::from_iter),
                ]
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn nothing_else_ever_changes(item in any_json(), other in any_json()) {
            let mut pod = json!({"managedFields": [item], "spec": [other]});
            let read: Value = serde_json::from_str(&emptied(&pod.to_string()))?;
            if read != pod {
                pod["managedFields"] = json!([]);
                prop_assert_eq!(read, pod);
            }
        }
    }
}
