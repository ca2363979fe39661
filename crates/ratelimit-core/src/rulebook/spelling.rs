//! The ways in which routers and proxies read one path.
//!
//! The limiter cannot know which reading the app will take: `/carts/../login` is a cart to axum,
//! and the login page behind a proxy that resolves dots. So a limit applies if *any* reading meets
//! its route, and a privilege holds only if *every* reading does.

use smallvec::SmallVec;

/// A set of readings, one bit each.
pub(super) type Readings = u8;

pub(super) const EVERY: Readings = 0xff;
/// The path as it was sent, which is how axum reads it.
pub(super) const AS_SENT: Readings = 0b1000_0000 | ORDINARY;
/// Decoded, with slashes merged and then dots resolved: the same for all spellings of one path.
pub(super) const CANONICAL: Readings = 0b0000_0010;
/// A reading that only an ordinary spelling has, so that no other one gains a privilege.
const ORDINARY: Readings = 0b0100_0000;
const STRICTLY_DECODED: Readings = 0b0000_0111;
const LOOSELY_DECODED: Readings = 0b0011_1000;

#[derive(Clone, Copy, PartialEq)]
enum Dots {
    Kept,
    /// `/a//../b` is `/b`, as nginx has it.
    ResolvedAfterMerging,
    /// `/a//../b` is `/a/b`, as RFC 3986 has it.
    ResolvedBeforeMerging,
}

const DOTS: [(Dots, Readings); 3] = [
    (Dots::Kept, 0b0000_1001),
    (Dots::ResolvedAfterMerging, 0b0001_0010),
    (Dots::ResolvedBeforeMerging, 0b0010_0100),
];

type Buffer = SmallVec<[u8; 256]>;

/// Calls `visit` with each way to read `path`, and the readings that give it.
#[inline]
pub(super) fn for_each_reading(path: &[u8], mut visit: impl FnMut(&[u8], Readings)) {
    if has_one_reading(path) {
        visit(path, EVERY);
    } else {
        for_each_of_many(path, &mut visit);
    }
}

#[inline]
fn has_one_reading(path: &[u8]) -> bool {
    let [b'/', rest @ ..] = path else { return false };
    // No early exit, so that the loop runs on vectors.
    let odd = path.iter().zip(rest).fold(false, |odd, (&before, &byte)| {
        let marks =
            [b'%', b';', b'\\', b'?', b'#'].iter().fold(false, |is, mark| is | (byte == *mark));
        odd | marks | ((before == b'/') & ((byte == b'/') | (byte == b'.')))
    });
    !odd && rest.last() != Some(&b'/')
}

fn for_each_of_many(path: &[u8], visit: &mut dyn FnMut(&[u8], Readings)) {
    let path = path.split(|byte| b"?#".contains(byte)).next().unwrap_or(path);
    let hides_a_letter =
        |at| escaped(&path[at..]).is_some_and(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
    let is_encoded = path.iter().any(|byte| matches!(byte, b'%' | b';' | b'\\'));
    let is_odd = has_dots(path)
        || path.windows(2).any(|pair| pair == b"//")
        || is_encoded && (0..path.len()).any(hides_a_letter);
    visit(path, if is_odd { AS_SENT & !ORDINARY } else { AS_SENT });

    let mut visit_tidied = |decoded: &[u8], readings: Readings| {
        if !has_dots(decoded) {
            return visit(&tidy(decoded, Dots::Kept), readings);
        }
        for (dots, with_these_dots) in DOTS {
            visit(&tidy(decoded, dots), readings & with_these_dots);
        }
    };
    if !is_encoded {
        return visit_tidied(path, STRICTLY_DECODED | LOOSELY_DECODED);
    }
    let (decoded, loose) = (decode(path, false), decode(path, true));
    if loose == decoded {
        visit_tidied(&decoded, STRICTLY_DECODED | LOOSELY_DECODED);
    } else {
        visit_tidied(&decoded, STRICTLY_DECODED);
        visit_tidied(&loose, LOOSELY_DECODED);
    }
}

/// The byte that a `%XX` at the start of `text` stands for.
fn escaped(text: &[u8]) -> Option<u8> {
    let [b'%', high, low, ..] = *text else { return None };
    Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8)
}

/// Undoes percent-encoding, but for `%` and `/`: segments keep their bounds, and decoding what is
/// left gives their values.
///
/// Read `loosely`, as some servers do, `%2F` and `\` part segments and `;` ends one's name.
pub(super) fn decode(path: &[u8], loosely: bool) -> Buffer {
    let mut decoded = Buffer::new();
    let (mut rest, mut after_semicolon) = (path, false);
    while let [first, ..] = *rest {
        let (byte, width) = escaped(rest).map_or((first, 1), |byte| (byte, 3));
        rest = &rest[width..];
        match byte {
            b'/' | b'\\' if loosely => {
                decoded.push(b'/');
                after_semicolon = false;
            }
            b';' if loosely => after_semicolon = true,
            _ if after_semicolon => {}
            b'/' if width == 3 => decoded.extend_from_slice(b"%2F"),
            b'%' => decoded.extend_from_slice(b"%25"),
            _ => decoded.push(byte),
        }
    }
    decoded
}

fn has_dots(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').any(|segment| matches!(segment, b"." | b".."))
}

/// The path with one slash before each segment, and none at the end.
fn tidy(path: &[u8], dots: Dots) -> Buffer {
    let mut kept = SmallVec::<[&[u8]; 24]>::new();
    for segment in path.split(|byte| *byte == b'/') {
        match segment {
            b"" if dots != Dots::ResolvedBeforeMerging => {}
            b"." if dots != Dots::Kept => {}
            b".." if dots != Dots::Kept => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    let mut tidied = Buffer::new();
    for segment in kept.into_iter().filter(|segment| !segment.is_empty()) {
        tidied.push(b'/');
        tidied.extend_from_slice(segment);
    }
    if tidied.is_empty() {
        tidied.push(b'/');
    }
    tidied
}
