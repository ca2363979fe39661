//! The dashboard in real Chromium: `cargo test --test dashboard -- --ignored`.

mod browser;

use anyhow::Result;
use axum::Router;
use ratelimit_core::{Identity, Limiter, Outcome, Policy};
use tokio::net::TcpListener;

use self::browser::Browser;

const TOKENS: &str = "ops:a-token-for-tests,viewer:a-token-that-reads:read";
const MARKUP: &str = "<script>alert(1)</script><img src=x onerror=alert(2)>";
const PAGES: [(&str, &str); 8] = [
    ("Overview", MARKUP),
    ("Top talkers", MARKUP),
    ("Look up", "Nothing is charged"),
    ("Rules", "No allows"),
    ("Policy", "No differences"),
    ("Health", "this one"),
    ("Outages", "No running instance"),
    ("Audit log", "Changes, newest first"),
];

fn policy(rate: &str) -> String {
    format!(
        "identity.tenant = 'code'\n[[limit]]\nname = 'plan'\nper = ['tenant']\nrate = '{rate}'\n"
    )
}

struct Scene {
    limiter: Limiter,
    browser: Browser,
    url: String,
}

impl Scene {
    /// A tenant named [`MARKUP`] has spent its limit, and the dashboard is about to be opened.
    async fn new() -> Result<Self> {
        let limiter = Limiter::builder(Policy::from_toml(&policy("3/hour"))?).managed(true).build();
        let admin = ratelimit_admin::router(limiter.clone(), TOKENS.parse()?);
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/rate-limit", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, Router::new().nest("/rate-limit", admin)).into_future());
        let scene = Self { limiter, browser: Browser::start().await?, url };
        while scene.outcome().await == Outcome::Admitted {}
        Ok(scene)
    }

    async fn signed_in() -> Result<Self> {
        let scene = Self::new().await?;
        scene.browser.open(&format!("{}#token=a-token-for-tests", scene.url)).await?;
        Ok(scene)
    }

    async fn outcome(&self) -> Outcome {
        self.limiter.check(&Identity::new().tenant(MARKUP), 1).await.outcome().clone()
    }

    /// Gives the open dialog a reason, confirms it, and waits to be told that it is `done`.
    async fn confirm(&self, verb: &str, done: &str) -> Result<()> {
        self.browser.fill("//dialog//input[@name='reason']", "<b>because</b>").await?;
        self.browser.click("//dialog", verb).await?;
        self.browser.sees(done).await
    }

    fn rate(&self) -> String {
        self.limiter.policy().limits()[0].to_string()
    }
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_reader_sees_every_page_on_a_phone_and_markup_stays_text() -> Result<()> {
    let Scene { browser, url, .. } = Scene::new().await?;
    browser.resize(360).await?;
    browser.open(&url).await?;
    for (token, result) in [("wrong", "does not know this token"), ("a-token-that-reads", "viewer")]
    {
        browser.fill("//input", token).await?;
        browser.click("", "Sign in").await?;
        browser.sees(result).await?;
    }
    for (page, text) in PAGES {
        browser.click("//nav", page).await?;
        browser.sees("Live").await?;
        browser.sees(text).await?;
        let overflow = "document.documentElement.scrollWidth > innerWidth";
        assert_eq!(browser.evaluate(overflow).await?, false, "{page}");
        let intruders =
            "document.querySelectorAll('main script, main img, td button:enabled').length";
        assert_eq!(browser.evaluate(intruders).await?, 0, "{page}");
    }
    browser.finish().await
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_operator_blocks_refills_and_overrides_a_top_talker() -> Result<()> {
    let scene = Scene::signed_in().await?;
    let browser = &scene.browser;
    browser.click("//td", "Block").await?;
    assert_eq!(browser.evaluate("location.href").await?, scene.url);
    scene.confirm("Block", "Blocked.").await?;
    assert_eq!(scene.outcome().await, Outcome::Blocked);

    browser.click("//nav", "Rules").await?;
    browser.click("//td", "End").await?;
    scene.confirm("End", "The block has ended.").await?;
    assert_eq!(scene.outcome().await, Outcome::Limited);

    browser.click("//nav", "Top talkers").await?;
    browser.click("//td", MARKUP).await?;
    browser.click("//td", "Refill").await?;
    scene.confirm("Refill", "Refilled.").await?;
    assert_eq!(scene.outcome().await, Outcome::Admitted);

    browser.click("//main", "Override").await?;
    browser.fill("//input[@name='rate']", "5/fortnightly").await?;
    scene.confirm("Override", "fortnightly").await?;
    browser.fill("//input[@name='rate']", "5000/hour").await?;
    scene.confirm("Override", "The override is in force.").await?;
    browser.sees("5,000 in 1 h").await?;

    browser.click("//main", "Allow").await?;
    scene.confirm("Allow", "Skips all limits").await?;
    assert_eq!(scene.outcome().await, Outcome::Exempt);

    browser.click("//nav", "Audit log").await?;
    browser.sees(&format!("Ended a block · tenant {MARKUP}\n<b>because</b>")).await?;
    scene.browser.finish().await
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_operator_edits_the_policy_and_rolls_it_back() -> Result<()> {
    let scene = Scene::signed_in().await?;
    let (browser, original) = (&scene.browser, scene.rate());
    browser.click("//nav", "Policy").await?;
    browser.sees("No differences").await?;
    browser.fill("//textarea", &policy("7/fortnightly")).await?;
    browser.click("", "Publish").await?;
    browser.sees("line 5").await?;
    assert_eq!(browser.evaluate("document.querySelectorAll('dialog').length").await?, 0);

    browser.fill("//textarea", &policy("77/hour")).await?;
    browser.sees("- rate = '3/hour'\n+ rate = '77/hour'").await?;
    browser.click("", "Validate").await?;
    browser.sees("The policy is valid. Changes plan.").await?;
    browser.click("", "Publish").await?;
    browser.sees("Every instance").await?;
    assert_eq!(browser.evaluate("document.querySelector('select').value").await?, "");
    browser.click("//dialog", "A canary: 10% of instances").await?;
    scene.confirm("Publish", "canary, 10%").await?;
    browser.click("//td", "Promote").await?;
    scene.confirm("Promote", "Promoted.").await?;
    assert!(scene.rate().contains("77"));

    browser.click("//tbody/tr[3]", "Compare").await?;
    browser.sees("- rate = '77/hour'\n+ rate = '3/hour'").await?;
    browser.click("//tbody/tr[3]", "Roll back").await?;
    scene.confirm("Roll back", "Rolled back.").await?;
    assert_eq!(scene.rate(), original);
    scene.browser.finish().await
}
