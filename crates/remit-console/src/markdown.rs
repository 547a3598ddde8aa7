//! A model's Markdown, as HTML that runs nothing and loads nothing.

use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, html};

pub(crate) fn render(text: &str) -> String {
    // For each open link or image, whether it is kept as a link.
    let mut linked = Vec::new();
    let events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).filter_map(|event| {
        Some(match event {
            Event::Html(source) | Event::InlineHtml(source) => Event::Text(source),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            // An image becomes a link to itself. A relative link could name a page of the console, so it is only text.
            Event::Start(Tag::Link { dest_url, title, id, .. } | Tag::Image { dest_url, title, id, .. }) => {
                let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
                linked.push(is_web);
                is_web.then_some(Event::Start(Tag::Link { link_type: LinkType::Inline, dest_url, title, id }))?
            }
            Event::End(TagEnd::Link | TagEnd::Image) => linked.pop()?.then_some(Event::End(TagEnd::Link))?,
            // The page has the higher headings.
            Event::Start(Tag::Heading { id, classes, attrs, .. }) => {
                Event::Start(Tag::Heading { level: HeadingLevel::H3, id, classes, attrs })
            }
            Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H3)),
            // Alignment is an inline style, which the content security policy forbids.
            Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
            // Entities are decoded only here.
            Event::Text(text) => Event::Text(remit_core::display::clean(&text).into()),
            Event::SoftBreak => Event::HardBreak,
            other => other,
        })
    });
    let mut markup = String::new();
    html::push_html(&mut markup, events);
    markup
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn markup_stays_text_and_only_web_links_remain() {
        let html = |text| render(text).trim().to_owned();
        assert_eq!(html("<script>x</script>"), "<p>&lt;script&gt;x&lt;/script&gt;</p>");
        assert_eq!(html("![cat](https://example.com/c.png)"), r#"<p><a href="https://example.com/c.png">cat</a></p>"#);
        assert_eq!(html("[a](javascript:x) [b](/sign-in) ![c](data:x) **d**"), "<p>a b c <strong>d</strong></p>");
    }
}
