//! Settings from environment variables.

/// The variable's value. One that `parse` refuses is ignored, with a warning that says what is `expected`.
pub fn setting<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let text = std::env::var_os(name).filter(|text| !text.is_empty())?;
    let value = text.to_str().map(str::trim).and_then(parse);
    if value.is_none() {
        log::warn!("ignoring {name}={}: it must be {expected}", text.display());
    }
    value
}
