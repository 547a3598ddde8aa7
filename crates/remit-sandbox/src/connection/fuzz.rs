//! Seeded properties of what the server makes of a helper's bytes.

#[path = "../../tests/it/dice.rs"]
mod dice;

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::ReadBuf;

use self::dice::{Dice, rounds};
use super::*;

const REQUESTS: usize = 4;

/// Hands out its bytes at most so many at a time.
struct Pieces<'a>(&'a [u8], usize);

impl AsyncRead for Pieces<'_> {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context, into: &mut ReadBuf) -> Poll<io::Result<()>> {
        let size = self.0.len().min(self.1).min(into.remaining());
        into.put_slice(self.0.split_off(..size).unwrap());
        Poll::Ready(Ok(()))
    }
}

/// What has reached each request's reply and output.
#[derive(Clone, Debug, Default, PartialEq)]
struct Heard {
    replies: [Option<Vec<u8>>; REQUESTS],
    outputs: [Vec<u8>; REQUESTS],
}

/// A helper that keeps the rules. Returns its bytes and, for the end of each frame, what has been said by then.
fn speech(dice: &mut Dice) -> (Vec<u8>, Vec<(usize, Heard)>) {
    let (mut bytes, mut said, mut marks) = (Vec::new(), Heard::default(), vec![(0, Heard::default())]);
    for _ in 0..1 + dice.below(12) {
        let (request, size) = (dice.below(REQUESTS), 1 + dice.below(40));
        let (channel, body) = (1 + 4 * request as u64, dice.bytes(size));
        let frame = match dice.below(5) {
            0 => wire::encode(channel + 2, &Reply::Flow(Flow::Credit(0)), &[]),
            1 | 2 => {
                said.replies[request].get_or_insert(body.clone());
                wire::encode(channel, &Reply::Bytes, &body)
            }
            _ => {
                said.outputs[request].extend(&body);
                wire::encode(channel + 2, &Reply::Flow(Flow::Data), &body)
            }
        };
        bytes.extend(frame.unwrap());
        marks.push((bytes.len(), said.clone()));
    }
    (bytes, marks)
}

async fn hear(bytes: &[u8], piece: usize) -> (Heard, io::ErrorKind) {
    // Nobody reads what the server sends, so it is dropped.
    let (connection, _) = Connection::new();
    let requests = [(); REQUESTS].map(|()| connection.expect(100));
    let outputs = requests.each_ref().map(|pending| connection.stream(pending.channel + 2));
    let ended = connection.receive(Pieces(bytes, piece), None).await.unwrap_err().kind();
    connection.close(Error::unavailable("it ended"));
    let mut heard = Heard::default();
    for (at, (pending, mut output)) in requests.into_iter().zip(outputs).enumerate() {
        heard.replies[at] = pending.reply().await.ok().map(|(_, body)| body);
        output.read_to_end(&mut heard.outputs[at]).await.unwrap();
    }
    (heard, ended)
}

#[tokio::test]
async fn frames_reach_only_their_own_channel_and_only_whole() {
    let mut dice = Dice::seeded();
    for _ in rounds(500) {
        let (bytes, marks) = speech(&mut dice);
        for end in [bytes.len(), dice.below(bytes.len())] {
            let (_, said) = marks.iter().rfind(|(mark, _)| *mark <= end).unwrap();
            assert_eq!(hear(&bytes[..end], 1 + dice.below(50)).await, (said.clone(), io::ErrorKind::UnexpectedEof));
        }
    }
}

#[tokio::test]
async fn damage_takes_nothing_back_and_has_one_outcome_however_it_arrives() {
    let (mut dice, mut ended) = (Dice::seeded(), 0);
    for _ in rounds(1_500) {
        let (mut bytes, marks) = speech(&mut dice);
        let at = dice.damage(&mut bytes);
        let (heard, why) = hear(&bytes, usize::MAX).await;
        assert_eq!(hear(&bytes, 1 + dice.below(50)).await, (heard.clone(), why), "{}", bytes.escape_ascii());
        let (_, said) = marks.iter().rfind(|(mark, _)| *mark <= at).unwrap();
        let kept = |at: usize| {
            heard.outputs[at].starts_with(&said.outputs[at])
                && (said.replies[at].is_none() || said.replies[at] == heard.replies[at])
        };
        assert!((0..REQUESTS).all(kept), "{}", bytes.escape_ascii());
        ended += usize::from(why == io::ErrorKind::InvalidData);
    }
    assert!(ended > 500, "only {ended} helpers were ended");
}
