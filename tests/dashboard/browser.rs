//! Headless Chromium, driven through WebDriver.

use std::{net::SocketAddr, process::Stdio};

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use ratelimit_testbed::{
    fixture::wait_until,
    http::{Client, request},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

pub(crate) struct Browser {
    _driver: Child,
    client: Client,
    session: String,
}

impl Browser {
    pub(crate) async fn start() -> Result<Self> {
        let mut driver = Command::new("chromedriver");
        let driver = driver.arg("--port=0").stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let mut driver = driver.context("install chromium and chromium-driver")?;
        let mut lines = BufReader::new(driver.stdout.as_mut().context("no output")?).lines();
        let port = loop {
            let line = lines.next_line().await?.context("chromedriver ended")?;
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break port.trim_end_matches('.').parse()?;
            }
        };
        let client = Client::new(SocketAddr::from(([127, 0, 0, 1], port)));
        let mut browser = Self { _driver: driver, client, session: "/session".to_owned() };
        // Over a pipe, the browser ends with its driver even if the test panics.
        let args =
            ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--remote-debugging-pipe"];
        let wishes = json!({
            "goog:chromeOptions": { "args": args },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let session =
            browser.post("", json!({ "capabilities": { "alwaysMatch": wishes } })).await?;
        browser.session += &format!("/{}", session["sessionId"].as_str().context("no session")?);
        browser.resize(1280).await?;
        Ok(browser)
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value> {
        let request = request(&format!("POST {}{path}", self.session), &[]);
        let reply = self.client.send_request(request.map(|_| Body::from(body.to_string()))).await?;
        ensure!(reply.status == 200, "{path} {body}: {}", reply.json()["value"]["message"]);
        Ok(reply.json()["value"].take())
    }

    pub(crate) async fn open(&self, url: &str) -> Result<()> {
        self.post("/url", json!({ "url": url })).await.map(drop)
    }

    pub(crate) async fn resize(&self, width: u32) -> Result<()> {
        let params =
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        let command = json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": params });
        self.post("/goog/cdp/execute", command).await.map(drop)
    }

    pub(crate) async fn evaluate(&self, expression: &str) -> Result<Value> {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .await
    }

    /// Waits until the page shows `text`.
    pub(crate) async fn sees(&self, text: &str) -> Result<()> {
        wait_until(&format!("the page shows {text:?}"), || async {
            let shown = self.evaluate("document.body.innerText").await?;
            ensure!(shown.as_str().is_some_and(|shown| shown.contains(text)), "it shows {shown}");
            Ok(true)
        })
        .await
    }

    /// Does each of `steps` to the first element at `xpath`, once there is one.
    async fn act(&self, xpath: &str, steps: &[(&str, Value)]) -> Result<()> {
        wait_until(xpath, || async {
            let found = self.post("/element", json!({ "using": "xpath", "value": xpath })).await?;
            let id = found.as_object().and_then(|found| found.values().next()?.as_str());
            for (step, body) in steps {
                self.post(&format!("/element/{}/{step}", id.context("no id")?), body.clone())
                    .await?;
            }
            Ok(true)
        })
        .await
    }

    /// Clicks the button or link that says `label`, under the XPath `within`.
    pub(crate) async fn click(&self, within: &str, label: &str) -> Result<()> {
        let control = "*[self::a or self::option or self::button[not(@disabled)]]";
        self.act(&format!("{within}//{control}[. = '{label}']"), &[("click", json!({}))]).await
    }

    /// Replaces what the field at `xpath` holds.
    pub(crate) async fn fill(&self, xpath: &str, text: &str) -> Result<()> {
        self.act(xpath, &[("clear", json!({})), ("value", json!({ "text": text }))]).await
    }

    /// Ends the browser, and fails if a script has thrown or broken the content security policy.
    pub(crate) async fn finish(self) -> Result<()> {
        let log = self.post("/se/log", json!({ "type": "browser" })).await?;
        self.client.send(&format!("DELETE {}", self.session), &[]).await?;
        // Refusals by the API are part of the tests.
        let is_fault = |entry: &&Value| entry["source"] != "network";
        let faults: Vec<_> = log.as_array().into_iter().flatten().filter(is_fault).collect();
        ensure!(faults.is_empty(), "{faults:#?}");
        Ok(())
    }
}
