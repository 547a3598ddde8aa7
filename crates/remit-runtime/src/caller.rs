//! Who is asking. A caller comes only from a token, and gives up its organisation only for a right that it has.

use remit_core::{
    Code, Error, Result,
    digest::Digest,
    id::{MemberId, OrgId, TokenId},
    identity::{Right, Role},
    label::Author,
};
use remit_store::{Holder, MemberRow, TokenRow, Tx, mint, random, secret_file};

use crate::Remit;

const DEFAULT_ORG: &str = "default";
const FIRST_MEMBER: &str = "owner";

/// Someone on the `/v1` plane.
#[derive(Clone, Debug)]
pub struct Caller {
    org: OrgId,
    role: Role,
    pub(crate) token: TokenId,
    pub(crate) member: Option<MemberId>,
    pub(crate) author: Author,
}

/// Someone on the admin plane.
#[derive(Clone, Debug)]
pub struct Operator {
    pub(crate) author: Author,
}

impl Caller {
    pub(crate) fn may(&self, right: Right) -> Result<OrgId> {
        if self.role.has(right) {
            return Ok(self.org);
        }
        let reason = format!("the role {} may not {right}", self.role);
        Err(Error::new(Code::Forbidden, &reason).with("reason", reason))
    }
}

impl Remit {
    pub async fn caller(&self, token: &str) -> Result<Caller> {
        match self.holder(token).await? {
            (org, token, Some(member)) => Ok(Caller {
                org,
                role: member.role,
                token: token.id,
                member: Some(member.id),
                author: Author(member.name),
            }),
            _ => Err(unauthorized()),
        }
    }

    pub async fn operator(&self, token: &str) -> Result<Operator> {
        match self.holder(token).await? {
            (_, TokenRow { holder: Holder::Operator, name, .. }, _) => Ok(Operator { author: Author(name) }),
            _ => Err(unauthorized()),
        }
    }

    async fn holder(&self, token: &str) -> Result<(OrgId, TokenRow, Option<MemberRow>)> {
        let hash = Digest::sha256(token);
        self.store.survey(move |survey| survey.token(hash)).await?.ok_or_else(unauthorized)
    }

    /// Makes sure of the organisation `default`, and that the data folder's two tokens open it.
    pub(crate) async fn bootstrap(&self) -> Result<()> {
        let mut secrets = Vec::new();
        for file in ["token", "admin-token"] {
            let secret = secret_file(&self.data.join(file), new_secret)?;
            if secret.len() < 32 {
                let path = self.data.join(file);
                return Err(Error::conflict(format!(
                    "{} is too short to be a token. Delete it to get a new one",
                    path.display()
                )));
            }
            secrets.push(secret);
        }
        if self.holder(&secrets[0]).await.is_ok() && self.holder(&secrets[1]).await.is_ok() {
            return Ok(());
        }
        // Of two first starts at once, one creates it and both find it.
        self.store.write(mint(), |tx| tx.create_org(DEFAULT_ORG)).await?;
        let org = self.store.survey(|survey| survey.org(DEFAULT_ORG)).await?;
        let org = org.ok_or_else(|| Error::not_found("organisation", DEFAULT_ORG))?;
        let enter = move |tx: &mut Tx| {
            admit_owner(tx, &secrets[0])?;
            add_token(tx, "operator", Holder::Operator, &secrets[1])
        };
        self.store.write(org.id, enter).await
    }
}

pub(crate) fn new_secret() -> String {
    format!("remit_{}", hex::encode(random::<32>()))
}

/// Gives the organisation's first member, who is made if need be, a token.
pub(crate) fn admit_owner(tx: &mut Tx, secret: &str) -> Result<()> {
    let owner = match tx.member_named(FIRST_MEMBER)? {
        Some(owner) => owner,
        None => {
            let owner = MemberRow { id: mint(), name: FIRST_MEMBER.to_owned(), role: Role::Owner, created_at: tx.now };
            tx.add_member(&owner)?;
            owner
        }
    };
    add_token(tx, FIRST_MEMBER, Holder::Member(owner.id), secret)
}

fn add_token(tx: &mut Tx, name: &str, holder: Holder, secret: &str) -> Result<()> {
    tx.add_token(&TokenRow { id: mint(), name: name.to_owned(), holder, created_at: tx.now }, Digest::sha256(secret))
}

fn unauthorized() -> Error {
    Error::new(Code::Unauthorized, "send a valid token for this plane as `Authorization: Bearer TOKEN`")
}
