//! Who may use the admin API.

use std::{env, fmt, str::FromStr};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::auth::Operator;

const VARIABLE: &str = "RATELIMIT_ADMIN_TOKENS";
const MAX_NAME_CHARS: usize = 100;

/// One or more operators, each with a secret token.
///
/// It is written as `NAME:TOKEN` for an operator who may change things and `NAME:TOKEN:read` for
/// one who may only look, with commas between them. A name may have several tokens.
///
/// ```
/// let tokens: ratelimit_admin::Tokens = "oncall:s3cret,prometheus:t0ken:read".parse()?;
/// # Ok::<(), ratelimit_admin::TokenError>(())
/// ```
#[derive(Clone)]
pub struct Tokens(Vec<(Hash, Operator)>);

/// Hashes have one length, so comparing them tells nothing of a token's.
type Hash = [u8; 32];

/// Why tokens could not be read or made. It never quotes one.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "bad admin tokens: {0}; write {VARIABLE} as NAME:TOKEN or NAME:TOKEN:read, with commas between"
)]
pub struct TokenError(String);

impl Tokens {
    /// Reads `RATELIMIT_ADMIN_TOKENS`; `None` if it is not set.
    pub fn from_env() -> Result<Option<Self>, TokenError> {
        env::var_os(VARIABLE).map(|text| text.to_string_lossy().parse()).transpose()
    }

    /// Makes one operator with a random token, which is returned too.
    pub fn generate(operator: &str) -> Result<(Self, String), TokenError> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)
            .map_err(|error| TokenError(format!("no randomness: {error}")))?;
        let token = format!("{:032x}", u128::from_le_bytes(bytes));
        let entry = entry(&format!("{operator}:{token}"));
        Ok((Self(vec![entry.map_err(|fault| TokenError(format!("the entry {fault}")))?]), token))
    }

    /// The token's holder. Every token is compared, each in constant time.
    pub(crate) fn find(&self, token: &[u8]) -> Option<&Operator> {
        let given = Sha256::digest(token);
        let holders = self.0.iter().filter(|(hash, _)| hash.ct_eq(&given).into());
        holders.fold(None, |_, (_, operator)| Some(operator))
    }
}

fn entry(text: &str) -> Result<(Hash, Operator), &'static str> {
    let (name, token, read_only) = match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
        [name, token] => (name, token, false),
        [name, token, role] if role.eq_ignore_ascii_case("read") => (name, token, true),
        [_] => return Err("lacks a name or a token"),
        _ => return Err("has a role other than `read`, or a colon in its token"),
    };
    if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control) {
        return Err("has a name that is empty, too long or not printable");
    }
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("has a token that is empty, or has spaces or characters beyond ASCII");
    }
    if !read_only && token.eq_ignore_ascii_case("read") {
        return Err("has a role but no token");
    }
    Ok((Sha256::digest(token).into(), Operator { name: name.into(), read_only }))
}

impl FromStr for Tokens {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        let mut tokens: Vec<(Hash, Operator)> = Vec::new();
        for text in text.split([',', '\n']).filter(|text| !text.trim().is_empty()) {
            let refuse = |fault| TokenError(format!("entry {} {fault}", tokens.len() + 1));
            let (hash, operator) = entry(text).map_err(refuse)?;
            if tokens.iter().any(|(earlier, _)| *earlier == hash) {
                return Err(refuse("has the token of an earlier one"));
            }
            tokens.push((hash, operator));
        }
        if tokens.is_empty() { Err(TokenError("there are none".into())) } else { Ok(Self(tokens)) }
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(_, operator)| operator)).finish()
    }
}

/// The same as `Display`, since `Debug` is what `main` prints when it returns an error.
impl fmt::Debug for TokenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_token_finds_its_operator() {
        let tokens: Tokens = " ops:s3cret, prometheus : t0ken : READ ,\r\n".parse().unwrap();
        let found = |token: &str| tokens.find(token.as_bytes()).map(|o| (&*o.name, o.read_only));
        assert_eq!(found("s3cret"), Some(("ops", false)));
        assert_eq!(found("t0ken"), Some(("prometheus", true)));
        assert_eq!(["", "s3cre", "s3crets", "ops", "t0ken:read"].map(found), [None; 5]);
        assert!(!format!("{tokens:?}").contains("s3cret"));
    }

    #[test]
    fn a_doubtful_list_is_refused_without_being_quoted() {
        for text in [
            " , ",
            "s3cret",
            "ops:",
            ":s3cret",
            "ops::read",
            "s3cret:read",
            "ops:s3cret:raed",
            "ops:s3cret:read:x",
            "ops:s3cret x",
            "ops:s3cret:read,oncall:s3cret",
        ] {
            assert!(!text.parse::<Tokens>().unwrap_err().to_string().contains("s3cret"), "{text}");
        }
    }
}
