//! Numbers as header values. Small ones need no allocation.

use http::HeaderValue;

const WIDTH: usize = 4;
const SMALL: usize = 10_usize.pow(WIDTH as u32);

/// `0000`, `0001` and so on, end to end.
static DIGITS: &str = {
    static BYTES: [u8; SMALL * WIDTH] = {
        let (mut bytes, mut at) = ([0; SMALL * WIDTH], 0);
        while at < bytes.len() {
            let weight = 10_usize.pow((WIDTH - 1 - at % WIDTH) as u32);
            bytes[at] = b'0' + (at / WIDTH / weight % 10) as u8;
            at += 1;
        }
        bytes
    };
    match str::from_utf8(&BYTES) {
        Ok(digits) => digits,
        Err(_) => "",
    }
};

#[inline]
fn small(value: u64) -> Option<&'static str> {
    let value = usize::try_from(value).ok().filter(|value| *value < SMALL)?;
    let end = (value + 1) * WIDTH;
    DIGITS.get(end - 1 - value.max(1).ilog10() as usize..end)
}

#[inline]
pub(super) fn digits(value: u64, buffer: &mut itoa::Buffer) -> &str {
    small(value).unwrap_or_else(|| buffer.format(value))
}

#[inline]
pub(super) fn number(value: u64) -> HeaderValue {
    small(value).map_or_else(|| value.into(), HeaderValue::from_static)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_reads_as_itself() {
        for value in (0..2 * SMALL as u64).chain([u64::MAX]) {
            assert_eq!(number(value), value.to_string());
        }
    }
}
