//! Reading deliverables, and the signed links that download them.

use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Code, Error, Result,
    deliverable::{Deliverable, Delivered},
    digest::Digest,
    id::{DeliverableId, OrgId, TaskId},
    identity::Right,
    page::{Page, Paging},
};
use remit_store::{TaskKey, Tx};

use crate::{Caller, Remit};

const LINK_LIFE: SignedDuration = SignedDuration::from_hours(1);
const MAX_INLINE: u64 = 1 << 20;

pub struct Download {
    pub file_name: String,
    pub bytes: Vec<u8>,
}

impl Remit {
    /// The newest first.
    pub async fn deliverables(
        &self,
        caller: &Caller,
        agent: String,
        task: Option<TaskId>,
        paging: Paging,
    ) -> Result<Page<Deliverable>> {
        let reader = caller.reader();
        let list = move |tx: &mut Tx| {
            let agent = tx.find_agent(&agent)?.id;
            let mut page = tx.deliverables(agent, task, &paging)?;
            for deliverable in std::mem::take(&mut page.items) {
                page.items.extend(reader.sees(tx, deliverable.task_id)?.then_some(deliverable));
            }
            Ok(page)
        };
        self.read(caller, list).await
    }

    /// `origin` is where the caller reached this server, for a link when no `public_url` is set.
    pub async fn deliverable(&self, caller: &Caller, id: DeliverableId, origin: &str) -> Result<Delivered> {
        let org = caller.may(Right::Read)?;
        let (deliverable, key) = self.manifest(org, id).await?;
        self.reader_of(caller, deliverable.task_id).await?;
        let mut content = None;
        if deliverable.bytes.is_some_and(|bytes| bytes <= MAX_INLINE) {
            content =
                String::from_utf8(self.store.blobs.get(org, deliverable.task_id, &key, &id.to_string()).await?).ok();
        }
        let expires = (Timestamp::now() + LINK_LIFE).as_second();
        let origin = self.config.public_url.as_deref().unwrap_or(origin).trim_end_matches('/');
        let link =
            format!("{origin}/v1/downloads/{id}?expires={expires}&signature={}", self.link_signature(id, expires));
        Ok(Delivered { download_url: deliverable.bytes.map(|_| link), deliverable, content })
    }

    pub async fn download(&self, id: DeliverableId, expires: i64, signature: &str) -> Result<Download> {
        // Digests are compared, so that the time taken says nothing of the signature.
        let signed = Digest::sha256(signature) == Digest::sha256(self.link_signature(id, expires).to_string());
        if !signed || expires < Timestamp::now().as_second() {
            return Err(Error::new(
                Code::Unauthorized,
                "this link is wrong or has expired; read the deliverable again for a new one",
            ));
        }
        let org = self
            .store
            .survey(move |survey| survey.org_of_deliverable(id))
            .await?
            .ok_or_else(|| Error::not_found("deliverable", id))?;
        let (deliverable, key) = self.manifest(org, id).await?;
        let bytes = self.store.blobs.get(org, deliverable.task_id, &key, &id.to_string()).await?;
        Ok(Download { file_name: deliverable.file_name.unwrap_or_default(), bytes })
    }

    async fn manifest(&self, org: OrgId, id: DeliverableId) -> Result<(Deliverable, TaskKey)> {
        let find = move |tx: &mut Tx| {
            let deliverable = tx.deliverable(id)?;
            let key = tx.key(deliverable.task_id)?.clone();
            Ok((deliverable, key))
        };
        self.store.read(org, find).await
    }

    fn link_signature(&self, id: DeliverableId, expires: i64) -> Digest {
        self.store.keys.tag("download link", format!("{id} {expires}").as_bytes())
    }
}
