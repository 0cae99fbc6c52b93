//! A real Chromium, through the `chromedriver` on the PATH.

#![expect(clippy::result_large_err, reason = "they are the WebDriver client's, and end in a panic")]

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::free_port;

const PATIENCE: Duration = Duration::from_secs(30);

/// The screen that the browser pretends to have.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Screen {
    /// 1,100 pixels wide, and light.
    Desktop,
    /// 375 pixels wide, and dark.
    Phone,
}

/// One step of the mouse.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Pointer {
    /// It moves to this place in the window.
    To(i32, i32),
    /// Its button goes down.
    Press,
    /// Its button goes up.
    Release,
    /// It rests for these milliseconds.
    Pause(u64),
}

/// It is closed when this is dropped. Its methods panic where the browser fails.
#[derive(Debug)]
pub struct Browser {
    runtime: Runtime,
    client: Client,
    driver: Child,
    screen: Screen,
}

impl Browser {
    /// Starts one with an empty profile.
    pub fn start(screen: Screen) -> Self {
        let port = free_port();
        let driver = Command::new("chromedriver")
            .arg(format!("--port={port}"))
            .stdout(Stdio::null())
            .spawn();
        let driver =
            driver.expect("`chromedriver` is installed; use `cargo xtask services browser`");
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--hide-scrollbars",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ];
        let is_root = Command::new("id").arg("-u").output().is_ok_and(|it| it.stdout == b"0\n");
        args.extend(is_root.then_some("--no-sandbox"));
        let options = match screen {
            Screen::Desktop => {
                args.push("--window-size=1100,900");
                json!({"args": args})
            }
            Screen::Phone => {
                args.push("--blink-settings=preferredColorScheme=0");
                json!({"args": args, "mobileEmulation": {"deviceMetrics": {"width": 375, "height": 1500}}})
            }
        };
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities([("goog:chromeOptions".to_owned(), options)].into_iter().collect());
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let client = until("the browser", || {
            runtime.block_on(builder.connect(&format!("http://127.0.0.1:{port}")))
        });
        Self { runtime, client, driver, screen }
    }

    /// Loads a page.
    pub fn open(&self, address: &str) {
        self.runtime.block_on(self.client.goto(address)).expect("the page loads");
    }

    /// The value of a JavaScript expression in the page.
    pub fn evaluate(&self, expression: &str) -> Value {
        self.try_evaluate(expression).expect("the script runs")
    }

    fn try_evaluate(&self, expression: &str) -> Result<Value, fantoccini::error::CmdError> {
        self.runtime.block_on(self.client.execute(&format!("return {expression}"), Vec::new()))
    }

    /// Waits until some element that matches has this in its text.
    pub fn sees(&self, selector: &str, text: &str) {
        let texts = format!(
            "[...document.querySelectorAll({})].map(it => it.textContent).join()",
            json!(selector)
        );
        until(&format!("{text:?} in {selector}"), || match self.try_evaluate(&texts) {
            Ok(Value::String(all)) if all.contains(text) => Ok(()),
            other => Err(other),
        });
    }

    /// Clicks the first button, link or summary whose text is this.
    pub fn click(&self, text: &str) {
        let path = format!("(//button|//a|//summary)[normalize-space()='{text}']");
        let click = async || self.client.find(Locator::XPath(&path)).await?.click().await;
        until(text, || self.runtime.block_on(click()));
        self.pointer(&[Pointer::To(0, 0)]);
    }

    /// Puts the pointer on the first button, link or summary whose text is this, once that takes clicks.
    pub fn aim(&self, text: &str) {
        let place = format!(
            "[...document.querySelectorAll('button, a, summary')].filter(it => it.textContent.trim() == {})
               .slice(0, 1).filter(it => it.getAnimations().length == 0)
               .map(it => (it.scrollIntoView({{block: 'nearest'}}), it.getBoundingClientRect()))
               .flatMap(it => [it.left + 20, it.top + it.height / 2].map(Math.round))",
            json!(text)
        );
        let [x, y] =
            until(text, || serde_json::from_value(self.try_evaluate(&place).unwrap_or_default()));
        self.pointer(&[Pointer::To(x, y)]);
    }

    /// Does these with the mouse, whatever is under it.
    pub fn pointer(&self, steps: &[Pointer]) {
        use fantoccini::actions::{InputSource, MOUSE_BUTTON_LEFT, MouseActions, PointerAction};
        let actions = steps.iter().map(|step| match *step {
            Pointer::To(x, y) => PointerAction::MoveTo { duration: None, x: x.into(), y: y.into() },
            Pointer::Press => PointerAction::Down { button: MOUSE_BUTTON_LEFT },
            Pointer::Release => PointerAction::Up { button: MOUSE_BUTTON_LEFT },
            Pointer::Pause(millis) => {
                PointerAction::Pause { duration: Duration::from_millis(millis) }
            }
        });
        let actions = actions.fold(MouseActions::new("mouse".into()), InputSource::then);
        self.runtime.block_on(self.client.perform_actions(actions)).expect("the mouse moves");
    }

    /// Types on the keyboard, into whatever has the focus. `\t` is Tab, and `\n` is Enter.
    pub fn keys(&self, keys: &str) {
        use fantoccini::actions::{InputSource, KeyAction, KeyActions};
        let named = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}");
        let strokes =
            named.chars().flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        let actions = strokes.fold(KeyActions::new("keyboard".into()), InputSource::then);
        self.runtime.block_on(self.client.perform_actions(actions)).expect("the keys are typed");
    }

    /// Checks that the page is no wider than the screen. If `FLYBALL_SCREENSHOTS` names a folder, it
    /// also saves a picture there, and on a desktop another of only the top of the page.
    pub fn look(&self, name: &str) {
        let widths =
            self.evaluate("[document.documentElement.scrollWidth, screen.width, innerWidth]");
        let room = if self.screen == Screen::Phone { &widths[1] } else { &widths[2] };
        assert!(widths[0].as_u64() <= room.as_u64(), "{name} is too wide: {widths}");
        let Some(folder) = std::env::var_os("FLYBALL_SCREENSHOTS") else { return };
        let save = |kind: &str| {
            let picture = self.runtime.block_on(self.client.screenshot()).expect("a picture");
            let path = std::path::Path::new(&folder).join(format!("{name}-{kind}.png"));
            std::fs::write(path, picture).expect("the folder for pictures exists");
        };
        if self.screen == Screen::Phone {
            return save("phone");
        }
        let measure = |length| self.evaluate(length).as_u64().expect("a length");
        let frame = measure("outerHeight - innerHeight");
        let whole = measure("document.body.offsetHeight").min(3000);
        for (kind, height) in [("top", 1190), ("desktop", whole)] {
            let resize = self.client.set_window_size(1100, (height + frame) as u32);
            self.runtime.block_on(resize).expect("the window is resized");
            save(kind);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(self.client.clone().close());
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}

fn until<T, E: std::fmt::Debug>(what: &str, attempt: impl Fn() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(why) => assert!(began.elapsed() < PATIENCE, "gave up on {what}: {why:?}"),
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
