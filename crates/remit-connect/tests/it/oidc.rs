//! Answers that some providers give, and that the real `oidc-provider` of the full suite does not.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use remit_connect::oidc::{Attempt, Provider};
use serde_json::{Value, json};

use crate::loopback;

#[derive(Default)]
struct Answers {
    header: Value,
    claims: Value,
    /// Without it, the endpoint refuses.
    user_info: Option<Value>,
    query: &'static str,
}

/// Whether the address is verified, or why the sign-in failed.
async fn sign_in(Answers { mut header, mut claims, user_info, query }: Answers) -> Result<Option<bool>, String> {
    let provider = |issuer: &str| {
        let key = Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap();
        (header["alg"], claims["iss"], claims["aud"]) = (json!("EdDSA"), json!(issuer), json!("remit"));
        (claims["sub"], claims["nonce"], claims["exp"]) = (json!("ann"), json!("n"), json!(u32::MAX));
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let token = format!("{signed}.{}", BASE64.encode(key.sign(signed.as_bytes())));
        let tokens = json!({"id_token": token, "access_token": "access"});
        let keys = json!({"keys": [{"kty": "OKP", "x": BASE64.encode(key.public_key())}]});
        let at = |path| format!("{issuer}/{path}");
        let described = json!({"issuer": issuer, "authorization_endpoint": at("authorize"),
            "token_endpoint": at("token"), "jwks_uri": at("keys"), "userinfo_endpoint": at("me")});
        let me = async move |headers: HeaderMap| {
            user_info.filter(|_| headers["authorization"] == "Bearer access").map(Json).ok_or(StatusCode::UNAUTHORIZED)
        };
        Router::new()
            .route("/.well-known/openid-configuration", get(Json(described)))
            .route("/token", post(Json(tokens)))
            .route("/keys", get(Json(keys)))
            .route("/me", get(me))
    };
    let issuer = remit_testkit::site::serve(provider).await.parse().unwrap();
    let [redirect_url, state, nonce, verifier] = ["/back", "s", "n", "v"].map(str::to_owned);
    let (attempt, query) = (Attempt { redirect_url, state, nonce, verifier }, format!("code=c&state=s{query}"));
    let person = Provider::new(loopback(), issuer, "remit".to_owned(), None).finish(&attempt, &query).await;
    person.map(|person| person.email_verified).map_err(|error| error.message)
}

fn address(subject: &str, verified: bool) -> Value {
    json!({"sub": subject, "email": "ann@example.com", "email_verified": verified})
}

#[tokio::test]
async fn what_a_token_does_not_say_of_its_address_is_asked_for() {
    let thin = |user_info| Answers { claims: json!({"email": "ann@example.com"}), user_info, ..Answers::default() };
    for verified in [true, false] {
        assert_eq!(sign_in(thin(Some(address("ann", verified)))).await, Ok(Some(verified)));
    }
    for silent in [None, Some(json!({"sub": "ann"}))] {
        assert_eq!(sign_in(thin(silent)).await, Ok(None));
    }
    assert!(sign_in(thin(Some(address("bob", true)))).await.is_err());
}

#[tokio::test]
async fn an_answer_from_another_issuer_or_with_a_critical_extension_is_refused() {
    let good = || Answers { claims: address("ann", true), ..Answers::default() };
    assert_eq!(sign_in(good()).await, Ok(Some(true)));
    for (answers, why) in [
        (Answers { query: "&iss=https://other.test", ..good() }, "another provider"),
        (Answers { header: json!({"crit": ["b64"], "b64": false}), ..good() }, "not signed"),
    ] {
        assert!(sign_in(answers).await.unwrap_err().contains(why), "{why}");
    }
}
