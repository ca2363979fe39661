//! The shipped JSON Schema is the one that the types give.

use ratelimit_core::Policy;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../schema/policy.schema.json");

#[test]
fn the_shipped_schema_is_current() {
    let schema = Policy::json_schema();
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(PATH, format!("{schema:#}\n")).unwrap();
    }
    let shipped: serde_json::Value = serde_json::from_slice(&std::fs::read(PATH).unwrap()).unwrap();
    assert!(shipped == schema, "run this test with UPDATE_SCHEMA=1 and commit the file");
}
