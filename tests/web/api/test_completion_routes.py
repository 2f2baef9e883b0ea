"""/v1/chat/completions through the official client."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from copy import deepcopy

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion

from lexel.web.request_limits import MAX_WAITING
from tests.web.parrot import ENDLESS, FAULT, PROMPT_IDS
from tests.web.servers import wait_for
from tests.web.users import WEATHER, complete, said

PATH = "/v1/chat/completions"


def call(city):
    return f'<tool_call>\n{{"name": "weather", "arguments": {{"city": "{city}"}}}}\n</tool_call>'


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": []}, "messages"),
        ({"messages": "Hi"}, "messages"),
        ({"messages": [{"role": "wizard", "content": "Hi"}]}, "wizard"),
        ({"messages": said([{"type": "image_url", "image_url": {"url": "x"}}])}, "image_url"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": "5"}, "max_tokens"),
        ({"stop": 5}, "stop"),
        ({"stop": [5]}, "stop"),
        ({"n": 17}, "n: "),
        ({"top_logprobs": 2}, "logprobs"),
        ({"logprobs": True, "top_logprobs": 21}, "logprobs"),
        ({"response_format": {"type": "yaml"}}, "response_format"),
        ({"guided_grammar": "root ::= 'a'"}, "guided_grammar is not supported"),
        ({"structured_outputs": {"grammar": "x"}}, "structured_outputs.grammar is not supported"),
        ({"guided_json": "{"}, "guided_json"),
        ({"guided_regex": "a", "guided_choice": ["a"]}, "only one of"),
        ({"add_generation_prompt": False}, "add_generation_prompt"),
        ({"tools": [{"type": "function"}]}, "tool"),
        ({"tool_choice": "sometimes"}, "tool_choice"),
        ({"chat_template_kwargs": {"colour": 1}}, "colour"),
    ],
)
def test_a_bad_request_is_told_its_cause(parrot, fields, cause):
    response = parrot.call(PATH, {"messages": said("Hi"), **fields})
    assert response.refusal()[0] == 400
    assert cause in response.json()["error"]["message"]


def test_a_final_message_is_continued(parrot):
    messages = [*said("Hello world"), {"role": "assistant", "content": "Hello wo"}]
    fields = {"continue_final_message": True, "add_generation_prompt": False}
    answer = parrot.call(PATH, {"messages": messages, **fields}).json()
    assert answer["choices"][0]["message"]["content"] == "rld"
    counted = parrot.call("/tokenize", {"messages": messages, **fields}).json()["count"]
    assert counted == answer["usage"]["prompt_tokens"]


def test_what_clients_send_by_habit_is_accepted(parrot):
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi \U0001f98a"}]},
    ]
    habits = {"n": 1, "user": "u", "stop": None, "tools": [], "logit_bias": {}, "top_k": -1}
    answer = parrot.call(PATH, {"messages": messages, **habits}).json()
    assert answer["choices"][0]["message"]["content"] == "Hi \U0001f98a"


def test_tokenize_gives_the_ids_that_the_model_reads_for_a_developer(parrot):
    messages = [{"role": "developer", "content": "/system_override Be brief."}, *said(PROMPT_IDS)]
    body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}
    ids, answer = parrot.call("/tokenize", body).json()["tokens"], parrot.call(PATH, body).json()
    read = json.loads(answer["choices"][0]["message"]["content"])
    assert (ids[: len(read)], len(ids)) == (read, answer["usage"]["prompt_tokens"])
    assert "Be brief." in parrot.call("/detokenize", {"tokens": read}).json()["prompt"]


@pytest.mark.parametrize(
    "fields", [{}, {"reasoning_effort": "low"}, {"tools": [WEATHER], "tool_choice": "none"}]
)
def test_tokenize_counts_what_a_completion_is_given(parrot, fields):
    old = {"role": "assistant", "content": "<think>Hm.</think>Yes.", "reasoning_content": "So."}
    rules = [{"role": role, "content": "Be kind."} for role in ("system", "developer")]
    parts = [{"type": "text", "text": text} for text in ("Add 12", "34 is next")]
    body = {"messages": [*rules, *said("Hi"), old, *said(parts)], **fields}
    counted, answer = parrot.call("/tokenize", body).json(), parrot.call(PATH, body).json()
    assert counted["count"] == answer["usage"]["prompt_tokens"]
    assert answer["choices"][0]["message"]["content"] == "Add 12\n34 is next"
    assert "12\n34" in parrot.call("/detokenize", counted).json()["prompt"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"guided_choice": ["Oslo", "Rome"]}, "Rome"),
        ({"guided_regex": "R[x-z]"}, "Rx"),
        ({"guided_json": '{"const": 7}'}, "7"),
        ({"structured_outputs": {"json": {"const": [1]}, "json_object": False}}, "[1]"),
    ],
)
def test_the_constraints_of_vllm_are_enforced(parrot, fields, expected):
    answer = complete(parrot, "R" + "ome" * (expected == "Rome"), extra_body=fields)
    assert answer.choices[0].message.content == expected


def test_arguments_come_in_pieces(parrot):
    chunks = complete(parrot, call("Oslo"), tools=[WEATHER], stream=True, reasoning_effort="none")
    first, *rest = (one for chunk in chunks for one in chunk.choices[0].delta.tool_calls or ())
    assert (first.function.name, first.type, first.function.arguments) == (
        "weather",
        "function",
        "",
    )
    assert len(rest) > 2 and {(one.index, one.id) for one in rest} == {(0, None)}
    assert "".join(one.function.arguments for one in rest) == '{"city": "Oslo"}'


def test_a_stream_is_events_that_end_with_done(parrot):
    response = parrot.call(PATH, {"messages": said("One\n\ntwo"), "stream": True})
    assert response.headers["Content-Type"] == "text/event-stream"
    *events, done, rest = response.text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    assert all("usage" not in json.loads(event.removeprefix("data: ")) for event in events)


@pytest.mark.parametrize(
    "switch",
    [
        {"reasoning_effort": "low"},
        {"extra_body": {"chat_template_kwargs": {"enable_thinking": True}}},
    ],
)
def test_reasoning_is_kept_apart(parrot, switch):
    whole = complete(parrot, "Four.", **switch)
    message = whole.choices[0].message
    assert (message.reasoning_content, message.content) == ("They want: Four.", "Four.")
    assert whole.usage.completion_tokens_details.reasoning_tokens > 0
    deltas = [chunk.choices[0].delta for chunk in complete(parrot, "Four.", stream=True, **switch)]
    reasoning = "".join(getattr(delta, "reasoning_content", "") for delta in deltas)
    assert reasoning == message.reasoning_content
    assert "".join(delta.content or "" for delta in deltas) == "Four."


def test_reasoning_can_be_turned_off_or_capped(parrot):
    problem = "Solve 17 * 23 + 5 step by step."
    assert complete(parrot, problem).choices[0].message.reasoning_content
    assert complete(parrot, problem, reasoning_effort="none").choices[0].message.to_dict() == {
        "role": "assistant",
        "content": problem,
        "reasoning_content": None,
        "refusal": None,
    }
    capped = complete(parrot, problem, extra_body={"thinking_token_budget": 3}).choices[0].message
    assert capped.content == problem and "step" not in capped.reasoning_content


def test_a_tool_is_called_and_its_result_is_read(parrot):
    options = {"tools": [WEATHER], "reasoning_effort": "none"}
    whole = complete(parrot, call("Oslo"), **options)
    ChatCompletion.model_validate(whole.to_dict())
    message = whole.choices[0].message
    (called,) = message.tool_calls
    assert (whole.choices[0].finish_reason, message.content) == ("tool_calls", None)
    assert called.function.name == "weather"
    assert json.loads(called.function.arguments) == {"city": "Oslo"}
    result = {"role": "tool", "tool_call_id": called.id, "content": "Snow."}
    after = complete(parrot, "", messages=[*said("Oslo?"), message, result], **options)
    assert "Snow." in after.choices[0].message.content


@pytest.mark.parametrize(("parallel", "cities"), [(True, ["Oslo", "Lima"]), (False, ["Oslo"])])
def test_streamed_calls_add_up_in_the_client(parrot, parallel, cities):
    with parrot.client().chat.completions.stream(
        model="any",
        messages=said(call("Oslo") + call("Lima")),
        tools=[WEATHER],
        parallel_tool_calls=parallel,
        reasoning_effort="none",
    ) as stream:
        choice = stream.get_final_completion().choices[0]
    calls = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls"
    assert [json.loads(called.function.arguments)["city"] for called in calls] == cities
    assert len({called.id for called in calls}) == len(cities)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_its_generation(parrot, stream):
    with closing(parrot.connect()) as connection:
        connection.request("POST", PATH, json.dumps({"messages": said(ENDLESS), "stream": stream}))
        parrot.wait_for_requests(1)
    parrot.wait_for_requests(0)


def test_twenty_clients_get_their_own_answer_or_busy(parrot):
    def answer(number):
        try:
            completion = complete(parrot, f"Client {number}", reasoning_effort="none")
            return completion.choices[0].message.content
        except openai.RateLimitError as busy:
            assert busy.code == "server_busy" and busy.response.headers["Retry-After"]
            refused.append(number)
            return None

    refused = []
    with ThreadPoolExecutor(20) as pool:
        with complete(parrot, ENDLESS, stream=True):
            answers = pool.map(answer, range(20))
            wait_for(lambda: len(refused) == 20 - MAX_WAITING)
            assert parrot.call("/tokenize", {"prompt": "Hi"}).status == 200
        assert list(answers) == [None if n in refused else f"Client {n}" for n in range(20)]


def test_a_client_that_leaves_the_queue_frees_its_place(parrot):
    with complete(parrot, ENDLESS, stream=True):
        with ExitStack() as queued:
            for _ in range(3):
                queued.enter_context(complete(parrot, ENDLESS, stream=True))
            parrot.wait_for_requests(4)
        parrot.wait_for_requests(1)
    parrot.wait_for_requests(0)


def test_a_fault_in_the_model_fails_one_request(parrot):
    with pytest.raises(openai.InternalServerError, match="its log says why"):
        complete(parrot, FAULT)
    with pytest.raises(openai.APIError, match="its log says why"):
        list(complete(parrot, FAULT, stream=True))
    assert f"RuntimeError: {FAULT}" in parrot.log
    assert complete(parrot, "Hi").choices[0].message.content == "Hi"


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "user", "assistant", "tool", "function", "text", "weather", "\ud800\0"]),
    lambda values: (
        st.lists(values, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "function", "name", "text", "role"]), values)
    ),
    max_leaves=4,
)


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@settings(max_examples=100)
@given(st.data())
def test_a_wrong_value_anywhere_is_served_or_refused(parrot, data):
    called = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    unset = ["model", "stop", "seed", "temperature", "top_k", "tool_choice", "n", "stream"]
    unset += ["response_format", "guided_json", "guided_choice", "structured_outputs", "prompt"]
    body = dict.fromkeys(
        [*unset, "stream_options", "reasoning_effort", "thinking_token_budget"]
    ) | {
        "messages": [
            *said([{"type": "text", "text": "Hi"}]),
            {"role": "assistant", "content": None, "tool_calls": [called]},
            {"role": "tool", "tool_call_id": "1", "content": "Snow."},
        ],
        "tools": [deepcopy(WEATHER)],
        "chat_template_kwargs": {"enable_thinking": False},
        "max_tokens": 1,
    }
    places = list(places_in(body))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = data.draw(JSON)
    response = parrot.call(data.draw(st.sampled_from([PATH, "/tokenize", "/v1/completions"])), body)
    assert response.status == 200 or response.refusal()[0] in (400, 404)
