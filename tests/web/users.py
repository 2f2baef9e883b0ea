"""What the tests do as a user would, through the client or on the page."""

FRANCE = "What is the capital of France?"
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def said(text):
    return [{"role": "user", "content": text}]


def complete(server, text, **options):
    options = {"model": "any", "messages": said(text), "temperature": 0} | options
    return server.client().chat.completions.create(**options)


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def spoken_by(page):
    sentences = []
    page.on(
        "request",
        lambda sent: (
            sent.url.endswith("/speech") and sentences.append(sent.post_data_json["input"])
        ),
    )
    return sentences
