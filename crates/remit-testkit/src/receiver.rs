//! A receiver of webhooks, and a sender's signature.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

use crate::{
    site,
    world::{RUNTIME, until},
};

#[derive(Clone, Debug)]
pub struct Post {
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub json: Value,
}

pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Receiver {
    /// `status` is given the number of earlier posts. With none, the post is never answered.
    pub fn start(status: impl Fn(usize) -> Option<u16> + Send + Sync + 'static) -> Self {
        let (posts, status) = (Arc::new(Mutex::new(Vec::new())), Arc::new(status));
        let kept = posts.clone();
        let take = async move |headers: HeaderMap, body: String| {
            let headers =
                headers.iter().map(|(name, value)| (name.to_string(), value.to_str().expect("ASCII").to_owned()));
            let post = Post { headers: headers.collect(), json: serde_json::from_str(&body).expect("JSON"), body };
            let earlier = {
                let mut posts = kept.lock().expect("no panic");
                posts.push(post);
                posts.len() - 1
            };
            match status(earlier) {
                Some(status) => StatusCode::from_u16(status).expect("a status"),
                None => std::future::pending().await,
            }
        };
        let origin = RUNTIME.block_on(site::serve(|_| {
            Router::new()
                .route("/hook/private-path", post(take.clone()))
                .route("/hook/private-path/v1/traces", post(take))
        }));
        Self { url: format!("{origin}/hook/private-path"), posts }
    }

    pub fn healthy() -> Self {
        Self::start(|_| Some(204))
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().expect("no panic").clone()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Post> {
        until("deliveries", || Some(self.posts()).filter(|posts| posts.len() >= count))
    }
}

pub fn hmac(key: &[u8], message: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key).expect("any key").chain_update(message).finalize().into_bytes().to_vec()
}

/// An entry of the `webhook-signature` header.
pub fn signature(secret: &str, id: &str, timestamp: &str, body: &str) -> String {
    let key = BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).expect("base64");
    format!("v1,{}", BASE64_STANDARD.encode(hmac(&key, &format!("{id}.{timestamp}.{body}"))))
}

impl Post {
    pub fn is_signed_with(&self, secret: &str) -> bool {
        let expected = signature(secret, &self.headers["webhook-id"], &self.headers["webhook-timestamp"], &self.body);
        self.headers["webhook-signature"].split(' ').any(|entry| entry == expected)
    }
}
