from html.parser import HTMLParser

from louver.reports.page import Page, Plot, Section, percent


def test_text_stays_text_and_the_page_loads_nothing():
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    odd = '"><img src=x>{{ 7 * 7 }}'
    plot = Plot(odd, [odd, "b"], {odd: [0.5, 0.5], "after": [0.25, 0]})
    parser.feed(Page(odd, odd, [Section(odd, {odd: odd}, [odd], [[odd], [odd]], [plot])]).html().decode())
    assert not any(tag in ("img", "script", "link") or {"src", "href"} & set(own) for tag, own in tags)
    assert texts.count(odd) >= 8
    assert [float(own["width"]) for tag, own in tags if tag == "rect"] == [102, 51, 102, 0]


def test_a_share_is_never_rounded_to_none_or_all():
    assert list(map(percent, (0, 1e-9, 0.1234, 0.5, 0.99999, 1))) == [
        "0%",
        "<0.1%",
        "12.3%",
        "50%",
        ">99.9%",
        "100%",
    ]
