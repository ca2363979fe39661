//! Load from wrk.

use std::{fs, process::Command};

use ratelimit_testbed::http::Demo;
use tempfile::NamedTempFile;

use crate::TENANTS;

pub enum Call {
    Check,
    Auth,
    Shop,
}

/// A script that sends one kind of call for keys picked at random.
pub struct Load(NamedTempFile);

impl Load {
    pub fn new(call: Call, keys: usize) -> Self {
        let request = match call {
            Call::Check => {
                r#"wrk.format("POST", "/v1/check", { ["Content-Type"] = "application/json" },
                    '{"identity":{"ip":"' .. ip .. '","api_key":"' .. key .. '","tenant":"' .. tenant ..
                    '"},"method":"GET","path":"/v1/products"}')"#
            }
            Call::Auth => {
                r#"wrk.format("GET", "/v1/auth", { ["X-Api-Key"] = key, ["X-Tenant-Id"] = tenant,
                    ["X-Forwarded-For"] = ip, ["X-Forwarded-Method"] = "GET",
                    ["X-Forwarded-Uri"] = "/v1/products" })"#
            }
            Call::Shop => {
                r#"wrk.format("GET", "/v1/products", { ["X-Api-Key"] = key, ["X-Tenant-Id"] = tenant })"#
            }
        };
        let script = format!(
            r#"local requests = {{}}
            function init()
                for n = 1, {keys} do
                    local key, tenant = string.format("sk_live_%016x", n), "tenant-" .. n % {TENANTS}
                    local ip = "198.18." .. math.floor(n / 256) % 256 .. "." .. n % 256
                    requests[n] = {request}
                end
                math.randomseed(os.time())
            end
            function request() return requests[math.random({keys})] end"#
        );
        let file = NamedTempFile::new().expect("a temporary file");
        fs::write(&file, script).expect("room for the script");
        Self(file)
    }

    /// Requests a second over two seconds, all of which must succeed.
    pub fn rate(&self, server: &Demo) -> f64 {
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", "-c64", "-d2s", "-s"]).arg(self.0.path());
        let output =
            wrk.arg(format!("http://{}", server.address())).output().expect("wrk is installed");
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
        let rate =
            report.lines().find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok());
        rate.unwrap_or_else(|| panic!("{report}{}", String::from_utf8_lossy(&output.stderr)))
    }
}
