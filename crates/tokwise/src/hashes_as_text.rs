//! JavaScript rounds a number beyond 2^53, as most hashes are. So a stored state spells such a number as a string.

use serde_json::{Number, Value};

const LARGEST_EXACT: u128 = (1 << 53) - 1;

pub(crate) fn quote(json: &mut Value) {
    for_each_scalar(json, &|scalar| {
        if scalar.as_number().is_some_and(is_large) {
            *scalar = scalar.to_string().into();
        }
    });
}

/// A state holds no text, so no other string looks like such a number.
pub(crate) fn unquote(json: &mut Value) {
    for_each_scalar(json, &|scalar| {
        if let Some(number) = scalar.as_str().and_then(|text| text.parse().ok()).filter(is_large) {
            *scalar = Value::Number(number);
        }
    });
}

fn is_large(number: &Number) -> bool {
    number.as_i128().is_some_and(|whole| whole.unsigned_abs() > LARGEST_EXACT)
}

fn for_each_scalar(json: &mut Value, change: &impl Fn(&mut Value)) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_scalar(item, change)),
        Value::Object(members) => members.values_mut().for_each(|member| for_each_scalar(member, change)),
        scalar => change(scalar),
    }
}
