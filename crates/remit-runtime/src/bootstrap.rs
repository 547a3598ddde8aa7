//! The first organisation, and the two tokens that open a new installation.

use remit_core::{Error, Result, digest::Digest, identity::Role, label::Author, secret::Secret};
use remit_store::{Holder, Tx, mint, secret_file};

use crate::{
    Remit,
    caller::new_secret,
    ops::{admin::DEFAULT_ORG, members, tokens},
};

impl Remit {
    /// Makes sure of the organisation `default`, and admits the owner's and the operator's tokens if they are new.
    pub(crate) async fn bootstrap(&self) -> Result<()> {
        let found = self.store.survey(|survey| survey.org(DEFAULT_ORG)).await?;
        let first = found.is_none();
        // A replica that joins with an empty data folder gets no way in of its own.
        let makes = first || self.config.database.is_none();
        let owner = self.unknown_token("token", &self.config.owner_token, makes).await?;
        let operator = self.unknown_token("admin-token", &self.config.admin_token, makes).await?;
        if owner.is_some() && owner == operator {
            return Err(Error::conflict("the owner's token and the admin token must differ"));
        }
        if owner.is_none() && operator.is_none() {
            return Ok(());
        }
        // Of two first starts at once, one creates it and both find it.
        self.store.write(mint(), |tx| tx.create_org(DEFAULT_ORG)).await?;
        let org = self.store.survey(|survey| survey.org(DEFAULT_ORG)).await?;
        let org = org.ok_or_else(|| Error::not_found("organisation", DEFAULT_ORG))?;
        let enter = move |tx: &mut Tx| {
            let author = Author::platform();
            owner.iter().try_for_each(|secret| members::admit_owner(tx, &author, secret))?;
            let Some(secret) = operator else { return Ok(()) };
            let (new, old) = (
                tokens::draft(tx, &author, "operator", Holder::Operator, Role::Viewer, None),
                tx.live_tokens(Holder::Operator)?,
            );
            tokens::add(tx, &new, &secret)?;
            // A new admin token replaces the old, which is how a leaked one is revoked.
            if !first && tx.token(new.id)?.is_some() {
                old.into_iter().try_for_each(|mut token| tx.revoke_token(&mut token))?;
            }
            Ok(())
        };
        self.store.write(org.id, enter).await
    }

    /// The token that was given, or is in this file, unless the store has seen it. So one that was revoked stays so.
    async fn unknown_token(&self, file: &str, given: &Option<Secret>, makes: bool) -> Result<Option<String>> {
        let path = self.data.join(file);
        let (secret, place) = match given {
            Some(secret) => (secret.expose().to_owned(), "REMIT_OWNER_TOKEN or REMIT_ADMIN_TOKEN".to_owned()),
            None if makes || path.exists() => (secret_file(&path, new_secret)?, path.display().to_string()),
            None => return Ok(None),
        };
        if secret.len() < 32 || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::conflict(format!(
                "{place} is too short to be a token, or is not one word. Delete it, or put in what `openssl rand -hex 32` prints"
            )));
        }
        let hash = Digest::sha256(&secret);
        Ok(self.store.survey(move |survey| survey.token(hash)).await?.is_none().then_some(secret))
    }
}
