//! No API key comes back out of a policy or an error.

use ratelimit_core::{Digest, Policy};

#[test]
fn the_text_has_digests_for_keys_and_is_otherwise_as_written() {
    let text = |keys: [String; 7]| {
        let [a, b, c, d, e, f, g] = keys;
        format!(
            "# Who's \"out\"\n[identity]\napi_key = 'bearer' # api_key = \"header:x\"\n\
             [[limit]]\nname = 'api_key'\nper = ['api_key']\nrate = '1/s'\nwhen.\"api_key\" = {a}\n\
             [[block]]\napi_key = [\n  {b}, # it's leaked\n  # {c},\n  {d},\n]\n\
             # [[block]]\n# api_key = {e} # see \"notes\"\n# api_key = [\n#   {f},\n# ]\n# ip = \"::1\"\n\
             [[allow]]\napi_key = {g}\n"
        )
    };
    let keys = ["sk_a", "sk#b", "sk_c", "sk_d", "sk_e", "sk_f", "12345"];
    let written = [
        "'sk_a'",
        "\"sk#b\"",
        "\"sk_c\"",
        "\"\"\"sk\\u005fd\"\"\"",
        "'sk_e'",
        "\"sk_f\"",
        "12_345",
    ];
    let policy = Policy::from_toml(&text(written.map(str::to_owned))).unwrap();
    assert_eq!(policy.to_toml(), text(keys.map(|key| format!("\"{}\"", Digest::of_api_key(key)))));

    let again = Policy::from_toml(policy.to_toml()).unwrap();
    assert_eq!((&again, again.to_toml()), (&policy, policy.to_toml()));
    assert!(!format!("{policy:?} {:?} {}", policy.blocks(), policy.limits()[0]).contains("sk_"));
}

#[test]
fn a_key_that_a_comment_repeats_is_replaced_there_too() {
    let policy =
        Policy::from_toml("# sk_live_123 leaked.\n[[block]]\napi_key = 'sk_live_123'").unwrap();
    let digest = Digest::of_api_key("sk_live_123");
    assert_eq!(policy.to_toml(), format!("# {digest} leaked.\n[[block]]\napi_key = \"{digest}\""));
}

#[test]
fn no_mistake_near_a_key_repeats_it() {
    let limit = "[[limit]]\nname = 'a'\nper = []\nrate = '1/s'\n";
    for toml in [
        "[[block]]\napi_key = SECRET",
        "[[block]]\napi_key = \"SECRET",
        "[[block]]\napi_key 'SECRET'",
        "[[block]]\napi_key = [\n'a'\n'SECRET'\n]",
        "[[block]]\napi_key = [\n[SECRET]\n]",
        "[[block]]\napi_key = [['SECRET']]",
        "[[block]]\napi_key = ['SECRET', '']",
        "[[block]]\napi_key = 'digest:SECRET'",
        "[[block]]\napi_key = { SECRET = 1 }",
        "[[block]]\napi_key = 'SECRET'\napi_key = 'SECRET'",
        "[[block]]\napikey = 'SECRET'",
        "[[block]]\nSECRET",
        "[[block]]\nSECRET = true",
        "[[block]]\nip = 'x' # SECRET",
        "[[block]]\nip = '::1' key = 'SECRET'",
        "[block]\napi_key = 'SECRET'",
        "[[blocks]]\napi_key = 'SECRET'",
        "block = 'SECRET'",
        "block = ['SECRET']",
        "blocks = ['SECRET']",
        "allow = [{ api_key = 'SECRET', ip = 'x' }]",
        "api_key = 'SECRET'",
        "[identity]\napi_key = 'SECRET'",
        "[identity]\napi_key = ['bearer', 'bearer:SECRET']",
        "limit = [{ name = 'a', per = [], when = { api_key = 'SECRET' } }]",
        "limit = [{ name = 'a', when = { api_key = 'SECRET' } }]",
        &format!("{limit}when = 'SECRET'"),
        &format!("{limit}when = {{ api_key = 'SECRET' "),
        &format!("{limit}whne = {{ api_key = 'SECRET' }}"),
        &format!("{limit}api_key = 'SECRET'"),
    ] {
        let error = Policy::from_toml(toml).unwrap_err();
        let shown = format!("{error} {:?}", error.field());
        assert!(!shown.contains("SECRET") && error.line().is_some(), "{toml}\n{shown}");
    }
}
