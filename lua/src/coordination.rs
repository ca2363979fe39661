//! The scripts behind heartbeats, rules and the audit log.

/// Heartbeats, leaving, and the instances' reports.
pub const MEMBERS: &str = concat!(
    include_str!("../coordination/prelude.lua"),
    include_str!("../coordination/members.lua")
);

/// Reads and edits a versioned set of records.
pub const DOCUMENT: &str = concat!(
    include_str!("../coordination/prelude.lua"),
    include_str!("../coordination/document.lua"),
);

/// Reads and extends a capped log.
pub const LOG: &str =
    concat!(include_str!("../coordination/prelude.lua"), include_str!("../coordination/log.lua"));
