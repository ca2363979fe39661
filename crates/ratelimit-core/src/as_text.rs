//! The serde form of the types that are stored and shown as their text.

/// Serializes `$type` through `Display`, and deserializes it through `$parse` or `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        $crate::as_text::serde_as_text!($type, str::parse);
    };
    ($type:ty, $parse:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $parse(&String::deserialize(from)?).map_err(serde::de::Error::custom)
            }
        }
    };
}

pub(crate) use serde_as_text;
