//! The names of keys: `PREFIX:1:{HASH_TAG}NAME`. All of this is stored format.

use fred::{types::Value, util::redis_keyslot};
use ratelimit_core::store::Tag;

const FORMAT_VERSION: u8 = 1;

/// Two letters and a space for each [`Tag`]. Those of tag `i` hash into the `i`-th run of 64
/// slots, so that a cluster's shards get equal numbers of tags.
const HASH_TAGS: &[u8; 3 * Tag::COUNT] = b"\
    4L bl 4H LD 9t Ax X7 z1 BJ Pb 6h Nd 07 CX Ov 7z OI 7E aa Cg 6W E8 Bu Co Mi 5e 9K AG 4w Ry K6 8Y \
    3A KM Ya ee zq 2S zu Xs 1a Im EC yG xQ 0s xU ZS fh Dn VB 0L 1Z gz kT IR dH FN Tb 2l 3z eZ it Kr \
    Qh 7f aB CD 6t Pz I5 k3 SH 5F 9h Ad 4T RZ 4P 8z ne 8E na Lg 24 ow Mu os Bi NC lA NG OQ mW OU mS \
    fK DM Hc je ks 60 kw Iq dk Fm JC hE iS ey iW KQ 3b Ul YB eF o3 2p o7 M1 1B WL 1F gf fp 0P ft Dr \
    bn 4N LF 4J Az 9v z3 X5 Nb BH Nf 6j CZ 05 7x Ot 7G OK Ce ac NY 6U Cm Bw 5g Mk AE 9I Ly 4u 38 K4 \
    KO 3C eg Yc c8 zs Xq zw Io 1c yE EA 0q xS ZQ xW Dl fj 0N HB gx 1X IP kV FL dJ 2n Jb eX 3x Kp iv \
    7d Qj CF Qn Px 6v k1 I7 5D SJ Af 9j RX 4V 8x 4R 8G ng Le nc T8 26 oq Mw NA Bk NE lC Cy OS mQ OW \
    DO fI jg Ha 62 kq Is ku Fo di hG JA KW iQ KS iU Un wh eD GB 2r o1 M3 o5 WN uH gd Eb 0R fr Dp fv ";

fn hash_tag(tag: Tag) -> &'static [u8] {
    &HASH_TAGS[3 * tag.index()..][..2]
}

/// The cluster slot of every key with this tag.
pub fn slot(tag: Tag) -> u16 {
    redis_keyslot(hash_tag(tag))
}

/// Names the keys of one prefix.
#[derive(Debug)]
pub(crate) struct Keys {
    stem: String,
}

impl Keys {
    /// `None` for a prefix that could change a key's slot, or act as a pattern in `SCAN` or an ACL.
    pub(crate) fn new(prefix: &str) -> Option<Self> {
        let plain = prefix.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.:/".contains(&c));
        (plain && (1..=64).contains(&prefix.len()))
            .then(|| Self { stem: format!("{prefix}:{FORMAT_VERSION}:") })
    }

    pub(crate) fn key(&self, tag: Tag, name: &[u8]) -> Value {
        Value::Bytes([self.stem.as_bytes(), b"{", hash_tag(tag), b"}", name].concat().into())
    }

    pub(crate) fn channel(&self) -> String {
        format!("{}changes", self.stem)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tag_has_its_own_run_of_slots() {
        let keys = Keys::new("a:b/c").unwrap();
        for tag in Tag::all() {
            assert_eq!(usize::from(slot(tag) / 64), tag.index());
            assert_eq!(redis_keyslot(keys.key(tag, b"{x}").as_bytes().unwrap()), slot(tag));
        }
    }

    #[test]
    fn keys_keep_their_stored_form() {
        let keys = Keys::new("rl").unwrap();
        assert_eq!(keys.key(Tag(255), b"name").as_bytes().unwrap(), b"rl:1:{fv}name");
        assert_eq!(keys.channel(), "rl:1:changes");
    }

    #[test]
    fn odd_prefixes_are_refused() {
        for prefix in ["", "{a}", "a}", "a b", "a*", "a\n", "é", &"a".repeat(65)] {
            assert!(Keys::new(prefix).is_none(), "{prefix:?}");
        }
    }
}
