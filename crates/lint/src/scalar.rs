//! What an unquoted scalar means to Go's YAML library, and so to kubectl and the installer.

/// The type that a scalar has by the time it is JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Bool(bool),
    Integer(i64),
    /// A number that is not whole, or does not fit.
    Fraction,
    Text,
}

impl Scalar {
    /// As kubectl reads it: YAML 1.1, where `no` is false.
    pub(crate) fn in_manifest(text: &str) -> Self {
        match text {
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Self::Bool(false),
            _ => Self::in_install_config(text),
        }
    }

    /// As the installer reads it: the same numbers, but only two words for booleans.
    pub(crate) fn in_install_config(text: &str) -> Self {
        match text {
            "true" | "True" | "TRUE" => Self::Bool(true),
            "false" | "False" | "FALSE" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Fraction,
            _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => Self::Fraction,
            _ if text
                .starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) =>
            {
                number(&text.replace('_', ""))
            }
            _ => Self::Text,
        }
    }
}

fn number(text: &str) -> Scalar {
    let lower = unsigned(text).to_ascii_lowercase();
    let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, lower.strip_prefix(prefix)?)))
        .unwrap_or((10, &lower));
    if unsigned(digits) == digits
        && let Ok(number) = i64::from_str_radix(digits, radix)
    {
        return Scalar::Integer(if text.starts_with('-') { -number } else { number });
    }
    match text.parse::<f64>() {
        // JSON has one kind of number, so `3.0` arrives as `3`.
        Ok(number) if number.is_finite() => {
            number.to_string().parse().map_or(Scalar::Fraction, Scalar::Integer)
        }
        _ => Scalar::Text,
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::Scalar::{self, Bool, Fraction, Integer, Text};

    /// Which of these are text was seen with kubectl 1.34.
    #[test]
    fn scalars_are_read_as_kubectl_reads_them() {
        for (text, meaning) in [
            ("y", Bool(true)),
            ("no", Bool(false)),
            ("0755", Integer(493)),
            ("089", Integer(89)),
            ("1_000", Integer(1000)),
            ("1e3", Integer(1000)),
            ("0o17", Integer(15)),
            ("0b11", Integer(3)),
            ("5.", Integer(5)),
            ("0", Integer(0)),
            ("1.10", Fraction),
            ("+.5", Fraction),
            ("12:30:45", Text),
            ("2001-01-01", Text),
            ("1e999", Text),
            ("0x", Text),
            ("_1", Text),
        ] {
            assert_eq!(Scalar::in_manifest(text), meaning, "{text}");
        }
    }
}
