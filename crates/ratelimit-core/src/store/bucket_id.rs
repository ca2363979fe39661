//! The names of buckets.

use serde::{Deserialize, Serialize};

use crate::Digest;

/// One of a fixed set of groups. Buckets with the same tag live on the same shard.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Tag(pub u8);

impl Tag {
    /// How many tags there are: enough to spread over many shards, few enough to fill batches.
    pub const COUNT: usize = 256;

    /// Every tag, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..=u8::MAX).map(Self)
    }

    /// The tag's place in a table of [`Tag::COUNT`] entries.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// The name of one bucket: 96 bits, the first eight of which are its [`Tag`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "[u32; 3]", into = "[u32; 3]")]
// Two fields travel in registers, where an array would not; packed, they still take 12 bytes.
#[repr(Rust, packed(4))]
pub struct BucketId(u64, u32);

impl From<[u32; 3]> for BucketId {
    fn from([low, middle, high]: [u32; 3]) -> Self {
        Self(u64::from(low) | u64::from(middle) << 32, high)
    }
}

impl From<BucketId> for [u32; 3] {
    fn from(BucketId(low, high): BucketId) -> Self {
        [low as u32, (low >> 32) as u32, high]
    }
}

impl BucketId {
    /// The bucket of one subject, given as its `per` values, under the limit that `salt` names.
    ///
    /// The tag follows the first value alone, so one subject's buckets are decided together.
    #[inline(always)]
    pub(crate) fn new(salt: Digest, values: &[Digest]) -> Self {
        let (tag, subject) = match values {
            [] => (salt.bits(), 0),
            [first, rest @ ..] => {
                (first.bits(), rest.iter().fold(*first, |all, next| all.followed_by(*next)).bits())
            }
        };
        let bits = (subject ^ salt.bits()) & !0xff | tag & 0xff;
        Self(bits as u64, (bits >> 64) as u32)
    }

    /// The bucket with this name.
    pub fn from_bytes(bytes: [u8; 12]) -> Self {
        let (words, _) = bytes.as_chunks();
        [words[0], words[1], words[2]].map(u32::from_le_bytes).into()
    }

    /// The name's bytes. The first is the tag.
    #[inline]
    pub fn to_bytes(self) -> [u8; 12] {
        let mut bytes = [0; 12];
        bytes.copy_from_slice(<[u32; 3]>::from(self).map(u32::to_le_bytes).as_flattened());
        bytes
    }

    /// The group that the bucket lives in.
    #[inline]
    pub fn tag(self) -> Tag {
        Tag(self.0 as u8)
    }
}
