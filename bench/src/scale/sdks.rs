//! The SDKs' methods, from their built packages. A program in `bench/peers` makes each call, and times it.
//!
//! A generated method takes the first case of its route. `sdks.txt` has the cases of the others.

use std::{
    collections::BTreeSet,
    env, fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use serde_json::{Map, Value, json};

use super::{
    Bench, Timed, cases,
    routes::{Request, Route, TABLE},
    store::Store,
};
use crate::measure::{ROOT, script};

const ROUNDS: usize = 5;

/// A program that takes one call a line, and ends with its input.
struct Caller {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Caller {
    fn read(&mut self) -> Value {
        let mut line = String::new();
        self.answers.read_line(&mut line).expect("a pipe");
        serde_json::from_str(&line).expect("an answer from the SDK's caller")
    }

    fn call(&mut self, store: &Store, admin: bool, name: &str, arguments: Value, options: Value) -> Timed {
        let (url, token) = (&store.server.url, if admin { &store.server.admin.token } else { &store.server.token });
        let call = json!({"url": url, "token": token, "name": name, "arguments": arguments, "options": options});
        writeln!(self.child.stdin.as_mut().expect("a pipe"), "{call}").expect("a pipe");
        let answer = self.read();
        answer.as_f64().map(Duration::from_secs_f64).ok_or_else(|| answer.to_string())
    }
}

/// The arguments and options that make an SDK send this request.
fn arguments(route: &Route, request: &Request) -> (Value, Value) {
    let mut arguments: Vec<_> = route.parameters(&request.path).into_iter().flatten().map(Value::from).collect();
    let query = request.path.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
    let mut options: Map<_, _> =
        query.filter(|(key, _)| *key != "format").map(|(key, value)| (key.to_owned(), value.into())).collect();
    match serde_json::from_slice::<Map<_, _>>(&request.body) {
        Ok(body) if request.headers.is_empty() => options.extend(body),
        _ if request.body.is_empty() => {}
        _ => arguments.push(json!(request.body)),
    }
    if !request.headers.is_empty() {
        arguments.push(request.headers.iter().cloned().collect());
    }
    (arguments.into(), options.into())
}

pub fn run(bench: &mut Bench) {
    script("scripts/install-sdks.sh");
    let (stores, installed) = (bench.stores, format!("{ROOT}/target/sdks"));
    let (python, routes) =
        (fs::read_to_string(format!("{installed}/python-path")).expect("a path"), Route::all(&stores[0]));
    // Node looks for packages beside the program.
    fs::copy(format!("{ROOT}/bench/peers/sdk_calls.js"), format!("{installed}/sdk_calls.js")).expect("our folder");
    let program = format!("{ROOT}/bench/peers/sdk_calls.py");
    for (sdk, command) in [
        ("TypeScript", &["node", "sdk_calls.js"][..]),
        ("Python", &[python.trim(), &program, "Remit"]),
        ("Python with asyncio", &[python.trim(), &program, "AsyncRemit"]),
    ] {
        let mut start = Command::new(command[0]);
        start.args(&command[1..]).current_dir(&installed).stdin(Stdio::piped()).stdout(Stdio::piped());
        start.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default()).env("PYTHONPATH", "python");
        let mut child = start.spawn().expect("the SDK's caller");
        let mut caller = Caller { answers: BufReader::new(child.stdout.take().expect("a pipe")), child };
        let mut methods: BTreeSet<String> = serde_json::from_value(caller.read()).expect("its methods");
        bench.begin(sdk, ROUNDS);
        for case in cases(TABLE).filter(|case| !case.starts_with('*')) {
            let Some(route) = routes.iter().find(|route| route.has(case)) else { continue };
            let name = format!("{}{}", route.operation, if case.contains("format=csv") { "_csv" } else { "" });
            if methods.remove(&name) {
                bench.time(&name, |store| {
                    let request = Request::of(case, &stores[store]);
                    let (arguments, options) = arguments(route, &request);
                    caller.call(&stores[store], request.is_admin(), &name, arguments, options)
                });
            }
        }
        for (name, given) in cases(include_str!("sdks.txt")).filter_map(|case| case.split_once(' ')) {
            if methods.remove(name) {
                bench.time(name, |store| {
                    let given = serde_json::from_str(&stores[store].fill([given]).concat()).expect(given);
                    let (arguments, options) = given;
                    caller.call(&stores[store], false, name, arguments, options)
                });
            }
        }
        bench.expect_cases(methods.into_iter().map(|name| format!("{name} of {sdk}")), "sdks.txt");
        assert!(caller.child.wait().expect("our child").success());
    }
}
