"""Puts each service behind the same few methods, so that one contract can be held against all four.

Rooms and messages are named as the Source must name them.
"""

import html
import json
import uuid

from superagent.config.sources.feishu import FeishuSettings
from superagent.config.sources.matrix import MatrixSettings
from superagent.config.sources.slack import SlackSettings
from superagent.config.sources.telegram import TelegramSettings
from superagent.connectors.sources.feishu.source import FeishuSource
from superagent.connectors.sources.matrix.source import MatrixSource
from superagent.connectors.sources.slack.source import SlackSource
from superagent.connectors.sources.telegram.source import TelegramSource
from superagent.connectors.testing.chat import Chat, Post
from tests.fakes import feishu, slack, telegram


class Faked(Chat):
    def __init__(self, server, network, clock):
        super().__init__(network, clock)
        self.server, self.environment = server, server.environment
        server.url = network.url  # Sockets and files then go through the relay too.


def local(name):
    return name.partition(":")[2]


class Slack(Faked):
    alice, room, unknown_room = f"slack:{slack.ALICE}", f"slack:{slack.PUBLIC}", "slack:CGONE"
    send_request = b"chat.postMessage"

    @property
    def table(self):
        return {"api_url": f"{self.network.url}/api"}

    def make_source(self, settings):
        return SlackSource(SlackSettings(**self.table, **settings), self.clock)

    def private_room(self):
        return f"slack:{slack.PRIVATE}"

    def direct_room(self):
        return f"slack:{slack.DIRECT}"

    def say(self, text, room=room, mention=False, reply_to=None, **fields):
        text = f"<@{slack.AGENT}> {text}" if mention else text
        if reply_to:
            fields["thread_ts"] = self.server.find(local(room), local(reply_to)).get("thread_ts", local(reply_to))
        return f"{local(room)}:{self.server.post(text, local(room), **fields)}"

    def say_with_code(self, bold, code):
        return self.say(f"*{bold}*```{html.escape(code, quote=False)}```")

    def attach(self, name, media_type, data):
        return self.say("", subtype="file_share", files=[self.server.store_file(name, media_type, data)])

    def edit(self, key, text):
        self.server.edit(*key.split(":"), text)

    def delete(self, key):
        self.server.delete(*key.split(":"))

    def leave(self, room=room):
        self.say("has left the channel", room, subtype="channel_leave")

    def forward(self, author, text):
        """Passes on a message that mentions the agent, as on the other chats."""
        share = {"is_share": True, "is_msg_unfurl": True, "author_name": author, "text": f"<@{slack.AGENT}> {text}"}
        return self.say("", attachments=[share])

    def say_with_quotation(self, quoted, text):
        return self.say(f"&gt; <@{slack.AGENT}> {quoted}\n{text}")

    def details(self, post):
        return "".join(attachment["text"] for attachment in post.raw["attachments"])

    def send_bad_events(self):
        self.server.push(["no envelope"])
        self.server.push({"type": "events_api", "envelope_id": "no payload"})
        self.say("odd", files=[7], attachments="none")

    def throttle(self):
        self.server.throttle("chat.postMessage", 1)

    def reactions(self, key):
        return self.server.find(*key.split(":")).get("reactions", [])

    def posts(self):
        return [
            Post(
                f"{slack.PUBLIC}:{m['ts']}",
                m.get("parent_user_id") and f"{slack.PUBLIC}:{m['thread_ts']}",
                m["text"],
                m,
            )
            for m in self.server.messages[slack.PUBLIC]
            if m["user"] == slack.AGENT
        ]

    def pings(self, post):
        everything = json.dumps(post.raw)
        return "<!" in everything or "<@" in everything or post.raw.get("link_names") or post.raw.get("parse") == "full"


class Telegram(Faked):
    alice, room, unknown_room = "telegram:1", f"telegram:{telegram.PUBLIC}", "telegram:-5"
    send_request = b"sendMessage"
    has_idempotent_send = False

    @property
    def table(self):
        return {"api_url": self.network.url}

    def make_source(self, settings):
        return TelegramSource(TelegramSettings(**self.table, **settings), self.clock)

    def private_room(self):
        return f"telegram:{telegram.PRIVATE}"

    def direct_room(self):
        return f"telegram:{telegram.DIRECT}"

    def say(self, text, room=room, mention=False, reply_to=None, **fields):
        if mention:
            text = f"@super_bot {text}"
            fields["entities"] = [telegram.entity(text, "@super_bot", "mention")]
        parent = reply_to and int(local(reply_to))
        return f"{local(room)}:{self.server.post(text, int(local(room)), reply_to=parent, **fields)}"

    def say_with_code(self, bold, code):
        text = f"{bold}\n{code}"
        return self.say(text, entities=[telegram.entity(text, bold, "bold"), telegram.entity(text, code, "pre")])

    def attach(self, name, media_type, data):
        file = self.server.store_file(data)
        return self.say(None, document={**file, "file_name": name, "mime_type": media_type})

    def edit(self, key, text):
        self.server.edit(int(local(key)), text)

    def leave(self):
        self.say(None, left_chat_member=telegram.ALICE)

    def forward(self, author, text):
        origin = {"type": "user", "date": 1, "sender_user": {"id": 9, "is_bot": False, "first_name": author}}
        return self.say(text, mention=True, forward_origin=origin)

    def say_with_quotation(self, quoted, text):
        quoted = f"@super_bot {quoted}"
        whole = f"{quoted}\n{text}"
        marks = [telegram.entity(whole, quoted, "blockquote"), telegram.entity(whole, "@super_bot", "mention")]
        return self.say(whole, entities=marks)

    def details(self, post):
        if "document" in post.raw:
            return self.server.files[post.raw["document"]["file_id"]].decode()
        [fold] = [entity for entity in post.raw["entities"] if entity["type"] == "expandable_blockquote"]
        return post.text.encode("utf-16-le")[2 * fold["offset"] :][: 2 * fold["length"]].decode("utf-16-le")

    def send_bad_events(self):
        self.server.update(message={"message_id": 0, "text": "no chat and no date"})
        self.say("odd", entities=[{"type": "bold"}], forward_origin={"type": "of_the_future"})

    def throttle(self):
        self.server.failures["sendMessage"] = telegram.Refusal(429, "Too Many Requests", retry_after=1)

    def reactions(self, key):
        return self.server.reactions.get(int(local(key)), [])

    def posts(self):
        def key(message):
            return message and f"{message['chat']['id']}:{message['message_id']}"

        sent = [message for message in self.server.messages.values() if message["from"] == telegram.AGENT]
        return [Post(key(m), key(m.get("reply_to_message")), m.get("text") or m["caption"], m) for m in sent]

    def pings(self, post):
        return "parse_mode" in post.raw or "tg://" in json.dumps(post.raw.get("entities"))


class Feishu(Faked):
    splits_details = True
    alice, room, unknown_room = f"feishu:{feishu.ALICE}", f"feishu:{feishu.PUBLIC}", "feishu:oc_gone"
    send_request = b"POST /open-apis/im/v1/messages"

    @property
    def table(self):
        return {"app_id": feishu.APP_ID, "api_url": self.network.url}

    def make_source(self, settings):
        return FeishuSource(FeishuSettings(**self.table, **settings), self.clock)

    def private_room(self):
        return f"feishu:{feishu.PRIVATE}"

    def direct_room(self):
        return f"feishu:{feishu.DIRECT}"

    def say(self, text, room=room, mention=False, reply_to=None, **fields):
        content = {"text": f"@_user_1 {text}" if mention else text}
        return self.server.post(content, chat=local(room), reply_to=reply_to, **{"in_topic": True} | fields)

    def say_with_code(self, bold, code):
        block = {"tag": "code_block", "language": "PLAIN_TEXT", "text": code}
        return self.server.post({"content": [[{"tag": "text", "text": bold, "style": ["bold"]}], [block]]}, "post")

    def attach(self, name, media_type, data):
        key = self.server.store_file(media_type, data)
        if media_type.startswith("image/"):
            return self.server.post({"image_key": key}, "image")
        return self.server.post({"file_key": key, "file_name": name}, "file")

    def edit(self, key, text):
        self.server.edit(key, text)

    def delete(self, key):
        self.server.recall(key)

    def leave(self):
        self.server.remove_member(feishu.PUBLIC, feishu.ALICE)

    def forward(self, author, text):
        return self.server.forward((author, "text", {"text": f"@_user_1 {text}"}))

    def details(self, post):
        panel = post.raw["card"][-1]
        assert (panel["tag"], panel["expanded"]) == ("collapsible_panel", False)
        return panel["elements"][0]["content"]

    def send_bad_events(self):
        self.server.push_raw(b"\xff no protobuf")
        self.server.push(b"no JSON", "ev_bad")
        self.server.post({"content": [[7]]}, "post")
        self.server.messages[self.say("odd", event_lacks=["create_time"])]["create_time"] = "yesterday"

    def throttle(self):
        self.server.next_send_gets = feishu.refusal(99991400, "too frequent", headers={"x-ogw-ratelimit-reset": "1"})

    def reactions(self, key):
        return self.server.reactions.get(key, [])

    def posts(self):
        def post(message):
            if message["msg_type"] == "interactive":
                card = json.loads(message["body"]["content"])["body"]["elements"]
                text = card[0].get("content", "")
                return Post(message["message_id"], message.get("root_id"), text, {**message, "card": card})
            rows = json.loads(message["body"]["content"])["content"]
            text = "\n".join("".join(element["text"] for element in row) for row in rows)
            return Post(message["message_id"], message.get("root_id"), text, {**message, "rows": rows})

        return [post(message) for message in self.server.messages.values() if message["sender"]["id"] == feishu.APP_ID]

    def pings(self, post):
        if "card" in post.raw:
            return "<at" in json.dumps(post.raw["card"])
        return post.raw["msg_type"] != "post" or any(e["tag"] in ("at", "md") for row in post.raw["rows"] for e in row)


class Matrix(Chat):
    unknown_room = "matrix:!gone:chat.test"
    send_request = b"/send/m.room.message/"

    def __init__(self, server, network, clock):
        super().__init__(network, clock)
        self.server = server
        self.person, self.agent = server.register("alice"), server.register("superagent")
        self.environment = {"MATRIX_ACCESS_TOKEN": self.agent.token}
        self.room_id = self.person.create_room(self.agent, public=True)
        self.alice, self.room = f"matrix:{self.person.id}", f"matrix:{self.room_id}"

    def make_source(self, settings):
        return MatrixSource(MatrixSettings(homeserver=self.network.url, **settings), self.clock)

    def private_room(self):
        return f"matrix:{self.person.create_room(self.agent)}"

    def direct_room(self):
        return f"matrix:{self.person.create_room(self.agent, direct=True)}"

    def say(self, text, room=None, mention=False, reply_to=None):
        room = local(room or self.room)
        parent = reply_to and self.person.request("GET", f"rooms/{room}/event/{reply_to}")["content"]
        root = parent and parent.get("m.relates_to", {}).get("event_id", reply_to)
        return self.person.post(room, text, mention=mention and self.agent, thread=root)

    def say_with_code(self, bold, code):
        formatted = f"<p><strong>{bold}</strong></p>\n<pre><code>{html.escape(code)}\n</code></pre>\n"
        content = {"msgtype": "m.text", "body": bold, "format": "org.matrix.custom.html", "formatted_body": formatted}
        return self.person.send(self.room_id, content)

    def attach(self, name, media_type, data):
        return self.person.upload(self.room_id, name, media_type, data)

    def edit(self, key, text):
        self.person.edit(self.room_id, key, text)

    def delete(self, key):
        self.person.request("PUT", f"rooms/{self.room_id}/redact/{key}/{uuid.uuid4().hex}", json={})

    def leave(self):
        self.person.request("POST", f"rooms/{self.room_id}/leave", json={})

    def forward(self, author, text):
        content = {"msgtype": "m.text", "body": f"{self.agent.id} {text}", "m.mentions": {"user_ids": [self.agent.id]}}
        return self.person.send(self.room_id, {**content, "com.famedly.app.forwarded": {"sender": author}})

    def say_with_quotation(self, quoted, text):
        pill = f'<a href="https://matrix.to/#/{self.agent.id}">superagent</a>'
        content = {"msgtype": "m.text", "body": text, "m.mentions": {"user_ids": [self.agent.id]}}
        formatted = f"<blockquote>\n<p>{pill} {quoted}</p>\n</blockquote>\n<p>{text}</p>"
        return self.person.send(self.room_id, {**content, "formatted_body": formatted})

    def details(self, post):
        if post.raw["msgtype"] == "m.file":
            return self.person.download(post.raw["url"]).decode()
        return post.raw["formatted_body"].partition("</summary>")[2].removesuffix("</details>")

    def send_bad_events(self):
        self.person.send(self.room_id, {"msgtype": "m.text", "body": "odd", "m.relates_to": {"m.in_reply_to": 7}})
        self.person.send(self.room_id, {"algorithm": []}, "m.room.member.odd")

    def throttle(self):
        self.server.limit_rate(self.agent)

    def reactions(self, key):
        reactions = self.person.messages(self.room_id, self.agent, "m.reaction")
        return [event for event in reactions if event["content"]["m.relates_to"]["event_id"] == key]

    def posts(self):
        posts = {}
        for event in self.person.messages(self.room_id, self.agent):
            content = event["content"]
            related = content.get("m.relates_to", {}).get("event_id")
            if "m.new_content" in content:
                posts[related].text = content["m.new_content"]["body"]
            else:
                posts[event["event_id"]] = Post(event["event_id"], related, content["body"], content)
        return list(posts.values())

    def pings(self, post):
        return post.raw["m.mentions"] != {} or "@room" in post.text or "<at" in post.raw["formatted_body"]
