//! The first organisation, and the two tokens that open a new installation.

use remit_core::{Error, Result, digest::Digest, identity::Role, label::Author};
use remit_store::{Holder, Tx, mint, secret_file};

use crate::{
    Remit,
    caller::new_secret,
    ops::{members, tokens},
};

pub(crate) const DEFAULT_ORG: &str = "default";

impl Remit {
    /// Makes sure of the organisation `default`, and admits the data folder's two tokens if they are new to it.
    /// One that was revoked stays so.
    pub(crate) async fn bootstrap(&self) -> Result<()> {
        let mut unknown = Vec::new();
        for file in ["token", "admin-token"] {
            let path = self.data.join(file);
            let secret = secret_file(&path, new_secret)?;
            if secret.len() < 32 {
                let path = path.display();
                return Err(Error::conflict(format!("{path} is too short to be a token. Delete it to get a new one")));
            }
            let hash = Digest::sha256(&secret);
            unknown.push(self.store.survey(move |survey| survey.token(hash)).await?.is_none().then_some(secret));
        }
        if unknown.iter().all(Option::is_none) {
            return Ok(());
        }
        // Of two first starts at once, one creates it and both find it.
        self.store.write(mint(), |tx| tx.create_org(DEFAULT_ORG)).await?;
        let org = self.store.survey(|survey| survey.org(DEFAULT_ORG)).await?;
        let org = org.ok_or_else(|| Error::not_found("organisation", DEFAULT_ORG))?;
        let enter = move |tx: &mut Tx| {
            let author = Author::platform();
            unknown[0].iter().try_for_each(|secret| members::admit_owner(tx, &author, secret))?;
            unknown[1].iter().try_for_each(|secret| {
                let token = tokens::draft(tx, &author, "operator", Holder::Operator, Role::Viewer, None);
                tokens::add(tx, &token, secret)
            })
        };
        self.store.write(org.id, enter).await
    }
}
