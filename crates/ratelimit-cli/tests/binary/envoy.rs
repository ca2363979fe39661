//! Envoy's rate limit service, called by grpcurl with Envoy's own definitions.

use std::{path::PathBuf, process::Command, sync::LazyLock};

use anyhow::Result;
use ratelimit_testbed::http::Demo;
use serde_json::{Value, json};

use crate::support::{free_address, serve};

const POLICY: &str = r#"
    [identity]
    api_key = "bearer"
    tenant = "code"
    kind = "code"

    [[limit]]
    name = "ip"
    per = ["ip"]
    rate = "100/day"

    [[limit]]
    name = "key"
    per = ["api_key"]
    rate = "2/hour"
    if_missing = "skip"
    routes = ["POST /login"]

    [[limit]]
    name = "tenant"
    per = ["tenant"]
    rate = "5/30min"
    if_missing = "skip"

    [[limit]]
    name = "tokens"
    per = ["tenant"]
    rate = "1000/month"
    when = { kind = "tokens" }

    [[block]]
    ip = "198.18.0.0/16"
"#;

/// The compiled definitions that come in the `envoy-types` package.
static PROTOSET: LazyLock<PathBuf> = LazyLock::new(|| {
    let metadata =
        Command::new(env!("CARGO")).args(["metadata", "--format-version=1"]).output().unwrap();
    let metadata: Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let manifest = &packages.find(|it| it["name"] == "envoy-types").unwrap()["manifest_path"];
    PathBuf::from(manifest.as_str().unwrap()).with_file_name("src/generated/types.bin")
});

struct Service {
    _server: Demo,
    address: String,
}

impl Service {
    async fn start() -> Result<Self> {
        let address = free_address().to_string();
        Ok(Self { _server: serve(POLICY, &["--grpc-listen", &address]).await?, address })
    }

    /// The response, or the error as a string.
    fn call(&self, hits: u32, descriptors: &[Value]) -> Value {
        let request = json!({ "domain": "shop", "hits_addend": hits, "descriptors": descriptors });
        self.send(&request, ["-protoset", PROTOSET.to_str().unwrap()])
    }

    fn send<const N: usize>(&self, request: &Value, definitions: [&str; N]) -> Value {
        let mut grpcurl = Command::new("grpcurl");
        grpcurl.args(["-plaintext", "-emit-defaults", "-d", &request.to_string()]);
        grpcurl.args(definitions).arg(&self.address);
        grpcurl.arg("envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit");
        let output = grpcurl.output().expect("grpcurl is on PATH");
        let error = |_| String::from_utf8_lossy(&output.stderr).into();
        serde_json::from_slice(&output.stdout).unwrap_or_else(error)
    }
}

/// From entries such as `tenant=acme`.
fn descriptor(entries: &[&str]) -> Value {
    let entries = entries.iter().map(|entry| entry.split_once('=').unwrap());
    json!({ "entries": entries.map(|(key, value)| json!({ "key": key, "value": value })).collect::<Vec<_>>() })
}

fn client() -> Value {
    descriptor(&["remote_address=203.0.113.7", "generic_key=a", "generic_key=b"])
}

/// The overall code, then each descriptor's code, limit and what is left of it.
#[track_caller]
fn summary(response: &Value) -> String {
    let statuses = response["statuses"].as_array().unwrap_or_else(|| panic!("{response}"));
    let each = statuses.iter().map(|it| {
        format!(", {} {} {}", it["code"], it["currentLimit"]["name"], it["limitRemaining"])
    });
    format!("{}{}", response["overallCode"], each.collect::<String>()).replace('"', "")
}

fn header<'a>(response: &'a Value, name: &str) -> &'a Value {
    let mut headers = response["responseHeadersToAdd"].as_array().unwrap().iter();
    &headers.find(|header| header["key"] == name).expect(name)["value"]
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn descriptors_make_one_request_that_is_charged_whole_or_not_at_all() -> Result<()> {
    let service = Service::start().await?;
    let login = |key: &str| {
        let key = format!("header:authorization={key}");
        [client(), descriptor(&[":method=POST", "path=/login?a=<b>", &key])]
    };
    let first = service.call(0, &login("Bearer a"));
    assert_eq!(summary(&first), "OK, OK ip 99, OK key 1");
    assert_eq!(
        first["statuses"][1]["currentLimit"],
        json!({ "name": "key", "requestsPerUnit": 2, "unit": "HOUR" })
    );
    assert_eq!(header(&first, "x-ratelimit-remaining"), "1");

    let refused = service.call(2, &login("bearer  a"));
    assert_eq!(summary(&refused), "OVER_LIMIT, OK ip 99, OVER_LIMIT key 1");
    assert!(header(&refused, "retry-after").as_str().unwrap().parse::<u32>()? > 1_700);
    assert_ne!(refused["rawBody"], "");
    assert_eq!(summary(&service.call(2, &login("Bearer b"))), "OK, OK ip 97, OK key 0");

    let blocked = service.call(0, &[descriptor(&["remote_address=198.18.0.1"])]);
    assert_eq!(summary(&blocked), "OVER_LIMIT, OVER_LIMIT null 0");
    Ok(())
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn descriptors_that_differ_are_charged_apart() -> Result<()> {
    let service = Service::start().await?;
    let tenant = |name: &str| descriptor(&[&format!("tenant={name}")]);
    let two = service.call(3, &[client(), tenant("a"), tenant("b")]);
    assert_eq!(summary(&two), "OK, OK ip 97, OK tenant 2, OK tenant 2");
    assert_eq!(two["statuses"][1]["currentLimit"]["requestsPerUnit"], 10);
    let one_spent = service.call(3, &[client(), tenant("a"), tenant("c")]);
    assert_eq!(summary(&one_spent), "OVER_LIMIT, OK ip 97, OVER_LIMIT tenant 2, OK tenant 5");

    // What is left below shows that the refused call was charged to nothing.
    let mut tokens = descriptor(&["tenant=c", "kind=tokens"]);
    tokens["hits_addend"] = 600.into();
    let own_cost = service.call(0, &[client(), tenant("c"), tokens]);
    assert_eq!(summary(&own_cost), "OK, OK ip 96, OK tenant 4, OK tokens 400");
    assert_eq!(
        own_cost["statuses"][2]["currentLimit"],
        json!({ "name": "tokens", "requestsPerUnit": 1000, "unit": "MONTH" })
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn bad_descriptors_are_invalid_arguments() -> Result<()> {
    let service = Service::start().await?;
    let mut overriding = client();
    overriding["limit"] = json!({ "requests_per_unit": 1, "unit": "SECOND" });
    for (descriptors, cause) in [
        (vec![], "1 to 64"),
        (vec![client(); 65], "1 to 64"),
        (vec![client(), descriptor(&[])], "descriptors[1]"),
        (vec![descriptor(&["remote_address=nowhere"])], "IPv4"),
        (vec![descriptor(&["tenant=a"])], "remote_address"),
        (vec![overriding], "`limit`"),
    ] {
        let error = service.call(0, &descriptors).to_string();
        assert!(error.contains("InvalidArgument") && error.contains(cause), "{error}");
    }
    assert_eq!(summary(&service.call(0, &[client()])), "OK, OK ip 99");
    Ok(())
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn a_client_cannot_turn_its_check_into_an_error() -> Result<()> {
    let service = Service::start().await?;
    let long = descriptor(&[&format!("path=/login?{}", "<".repeat(30_000))]);
    assert_eq!(service.call(0, &[client(), long])["overallCode"], "OVER_LIMIT");

    // The same messages with bytes for text, to send what Envoy sends for a header that is not UTF-8.
    let definitions = r#"
        syntax = "proto3";
        package envoy.service.ratelimit.v3;
        service RateLimitService { rpc ShouldRateLimit(Call) returns (Reply); }
        message Call { repeated Descriptor descriptors = 2; }
        message Descriptor { repeated Entry entries = 1; }
        message Entry { string key = 1; bytes value = 2; }
        message Reply { int32 overall_code = 1; }
    "#;
    let files = tempfile::tempdir()?;
    std::fs::write(files.path().join("raw.proto"), definitions)?;
    let flags = ["-import-path", files.path().to_str().unwrap(), "-proto", "raw.proto"];
    // In base64: `::1`, and the byte FF.
    let call = json!({ "descriptors": [descriptor(&["remote_address=Ojox", "tenant=/w=="])] });
    let codes = [(); 6].map(|()| service.send(&call, flags)["overallCode"].clone());
    assert_eq!(codes, [1, 1, 1, 1, 1, 2]);
    Ok(())
}
