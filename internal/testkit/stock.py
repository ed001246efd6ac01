"""A stock Zenoh node that takes requests as lines of JSON on its input.

A request is {"id", "op", "args"} and names a method of Node. It ends with a line
{"id", "result"} or {"id", "error"}. What a declared entity receives follows as lines
{"id", "event"}. Bytes are in base64 and durations in nanoseconds.

Only the options that a request sets reach Zenoh, so older releases work too.
"""

from __future__ import annotations

import base64
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import zenoh
import zenoh.ext

Json = dict[str, Any]

output_lock = threading.Lock()


def emit(**message: Any) -> None:
    line = json.dumps(message) + "\n"
    with output_lock:
        sys.stdout.write(line)
        sys.stdout.flush()


def seconds(nanoseconds: int | None) -> float | None:
    return nanoseconds / 1e9 if nanoseconds else None


def parse_timestamp(text: str) -> zenoh.Timestamp:
    ticks, clock = text.split("/")
    whole, fraction = divmod(int(ticks), 1 << 32)
    nanos = -(-fraction * 10**9 >> 32)
    clock_id = int(clock, 16).to_bytes((len(clock) + 1) // 2, "little")
    return zenoh.Timestamp(zenoh.NTP64(whole, nanos), zenoh.TimestampId(clock_id))


def member(enum: Any) -> Callable[[str], Any]:
    return lambda name: getattr(enum, name.upper())


PARSERS: dict[str, Callable[[Any], Any]] = {
    "payload": base64.b64decode,
    "attachment": base64.b64decode,
    "encoding": str,
    "timestamp": parse_timestamp,
    "timeout": seconds,
    "express": bool,
    "priority": member(zenoh.Priority),
    "congestion_control": member(zenoh.CongestionControl),
    "target": member(zenoh.QueryTarget),
    "consolidation": member(zenoh.ConsolidationMode),
}
VALUE = ("payload", "encoding", "attachment")
QOS = ("priority", "congestion_control", "express")
QUERY = ("target", "consolidation", "timeout")


def options(args: Json, *names: str) -> Json:
    """Returns the keyword arguments among names that args sets."""
    args = {"congestion_control": "block", **args}
    return {name: PARSERS[name](args[name]) for name in names if name in args}


def content(sample: Json) -> Json:
    """Returns the keyword arguments that carry a put's or a delete's content."""
    if sample.get("delete"):
        return options(sample, "attachment", "timestamp")
    return options({"payload": "", **sample}, *VALUE, "timestamp")


def show_bytes(data: zenoh.ZBytes | None) -> str | None:
    return None if data is None else base64.b64encode(data.to_bytes()).decode()


def show_member(value: object) -> str:
    return str(value).rpartition(".")[2].lower()


def show_entity(entity: zenoh.EntityGlobalId) -> Json:
    return {"id": str(entity.zid), "entity": entity.eid}


def show_sample(sample: zenoh.Sample) -> Json:
    source = getattr(sample, "source_info", None)
    return {
        "key": str(sample.key_expr),
        "delete": sample.kind == zenoh.SampleKind.DELETE,
        "payload": show_bytes(sample.payload),
        "encoding": str(sample.encoding),
        "timestamp": str(sample.timestamp or ""),
        "attachment": show_bytes(sample.attachment),
        "source": source
        and {**show_entity(source.source_id), "sequence": source.source_sn},
        "priority": show_member(sample.priority),
        "congestion_control": show_member(sample.congestion_control),
        "express": sample.express,
    }


def show_reply(reply: zenoh.Reply) -> Json:
    result = reply.result
    if isinstance(result, zenoh.Sample):
        shown = show_sample(result)
    else:
        shown = {
            "is_error": True,
            "payload": show_bytes(result.payload),
            "encoding": str(result.encoding),
        }
    if replier := reply.replier_id:
        shown["replier"] = str(getattr(replier, "zid", replier))
    return shown


def ask(get: Callable[..., object], *args: str, **settings: Any) -> Iterator[Json]:
    """Starts a query, and returns its replies.

    Zenoh's default queue holds 256. A get that is answered before it returns fills
    that queue from the calling thread, and with more replies waits for ever.
    """
    replies: queue.SimpleQueue[zenoh.Reply | None] = queue.SimpleQueue()
    get(
        *args,
        zenoh.handlers.Callback(replies.put, lambda: replies.put(None)),
        **settings,
    )
    return map(show_reply, iter(replies.get, None))


def show_query(query: zenoh.Query) -> Json:
    return {
        "selector": str(query.selector),
        "payload": show_bytes(query.payload),
        "encoding": str(query.encoding or ""),
        "attachment": show_bytes(query.attachment),
    }


def send_replies(query: zenoh.Query, args: Json) -> None:
    time.sleep(args["delay"] / 1e9)
    for reply in args.get("replies", []):
        key = reply["key"] or query.key_expr
        if reply.get("is_error"):
            query.reply_err(**options(reply, "payload", "encoding"))
        elif query.key_expr.intersects(key):
            send = query.reply_del if reply.get("delete") else query.reply
            send(key, **content(reply))
    query.drop()  # type: ignore[no-untyped-call]


class Node:
    """The operations. One that returns an iterator ends when that is exhausted."""

    session: zenoh.Session

    def __init__(self) -> None:
        self.entities: dict[int, Any] = {}
        self.request = 0

    def keep(self, entity: object) -> None:
        self.entities[self.request] = entity

    def events(self, show: Callable[[Any], object]) -> Callable[[Any], None]:
        request = self.request
        return lambda item: emit(id=request, event=show(item))

    def open(self, args: Json) -> str:
        self.session = zenoh.open(zenoh.Config.from_json5(args["config"]))
        return str(self.session.zid())

    def close(self, _: None) -> None:
        self.session.close()  # type: ignore[no-untyped-call]

    def neighbours(self, _: None) -> Json:
        info = self.session.info
        return {
            "routers": [str(zid) for zid in info.routers_zid()],
            "peers": [str(zid) for zid in info.peers_zid()],
        }

    def undeclare(self, args: Json) -> None:
        self.entities.pop(args["entity"]).undeclare()

    def source(self, sample: Json, entity: Any) -> Json:
        if "source" not in sample:
            return {}
        sequence = sample["source"]["sequence"]
        return {"source_info": zenoh.SourceInfo(entity.id, sequence)}

    def send(self, args: Json) -> None:
        for sample in args["samples"] or []:
            send = self.session.delete if sample.get("delete") else self.session.put
            source = self.source(sample, self.session)
            send(sample["key"], **content(sample), **options(sample, *QOS), **source)

    def get(self, args: Json) -> Iterator[Json]:
        settings = options(args, *VALUE, *QOS, *QUERY)
        self.send({"samples": args.get("preceding")})
        return ask(self.session.get, args["selector"], **settings)

    def subscribe(self, args: Json) -> None:
        handler = self.events(show_sample)
        self.keep(self.session.declare_subscriber(args["key"], handler))

    def answer(self, args: Json) -> None:
        report = self.events(show_query)

        def handler(query: zenoh.Query) -> None:
            report(query)
            send_replies(query, args)

        key, complete = args["key"], args["complete"]
        self.keep(self.session.declare_queryable(key, handler, complete=complete))

    def publisher(self, args: Json) -> None:
        settings = options(args["options"], *QOS)
        if args["options"].get("best_effort"):
            settings["reliability"] = zenoh.Reliability.BEST_EFFORT
        self.keep(self.session.declare_publisher(args["key"], **settings))

    def publish(self, args: Json) -> None:
        publisher = self.entities[args["entity"]]
        for sample in args["samples"] or []:
            send = publisher.delete if sample.get("delete") else publisher.put
            send(**content(sample), **self.source(sample, publisher))

    def querier(self, args: Json) -> None:
        settings = options(args, *QOS, *QUERY)
        self.keep(self.session.declare_querier(args["selector"], **settings))

    def querier_get(self, args: Json) -> Iterator[Json]:
        querier = self.entities[args["entity"]]
        return ask(querier.get, parameters=args["parameters"])

    def matching(self, args: Json) -> bool:
        return bool(self.entities[args["entity"]].matching_status.matching)

    def watch_matching(self, args: Json) -> None:
        handler = self.events(lambda status: status.matching)
        self.keep(self.entities[args["entity"]].declare_matching_listener(handler))

    def token(self, args: Json) -> None:
        self.keep(self.session.liveliness().declare_token(args["key"]))

    def watch_tokens(self, args: Json) -> None:
        declare = self.session.liveliness().declare_subscriber
        handler = self.events(show_sample)
        self.keep(declare(args["key"], handler, history=args["history"]))

    def tokens(self, args: Json) -> list[str]:
        get = self.session.liveliness().get
        replies = ask(get, args["key"], **options(args, "timeout"))
        return sorted(reply.get("key", "error") for reply in replies)

    def advanced_publisher(self, args: Json) -> None:
        given = args["options"]
        settings = options(given, "congestion_control")
        settings["publisher_detection"] = given.get("detection", False)
        if "cache" in given:
            settings["cache"] = zenoh.ext.CacheConfig(given["cache"])
        if "miss_detection" in given or "heartbeat" in given:
            period = seconds(given.get("heartbeat"))
            settings["sample_miss_detection"] = zenoh.ext.MissDetectionConfig(
                heartbeat=None if "sporadic" in given else period,
                sporadic_heartbeat=period if "sporadic" in given else None,
            )
        declare = zenoh.ext.declare_advanced_publisher
        self.keep(declare(self.session, args["key"], **settings))

    def advanced_subscribe(self, args: Json) -> None:
        given = args["options"]
        settings: Json = {"subscriber_detection": given.get("detection", False)}
        if "history" in given:
            settings["history"] = zenoh.ext.HistoryConfig(
                detect_late_publishers=given.get("late_publishers"),
                max_samples=given.get("max_samples"),
                max_age=seconds(given.get("max_age")),
            )
        if "heartbeat" in given or "periodic_queries" in given:
            settings["recovery"] = zenoh.ext.RecoveryConfig(
                periodic_queries=seconds(given.get("periodic_queries")),
                heartbeat=given.get("heartbeat"),
            )
        declare = zenoh.ext.declare_advanced_subscriber
        handler = self.events(show_sample)
        self.keep(declare(self.session, args["key"], handler, **settings))

    def watch_misses(self, args: Json) -> None:
        handler = self.events(
            lambda m: {"source": show_entity(m.source), "count": m.nb}
        )
        self.keep(self.entities[args["entity"]].sample_miss_listener(handler))


def finish(request: int, results: Iterator[Json]) -> None:
    emit(id=request, result=list(results))


def main() -> None:
    # Zenoh logs to the standard output, so the messages take a copy of it.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    zenoh.init_log_from_env_or("warn")

    node = Node()
    for line in sys.stdin:
        request = json.loads(line)
        node.request = request["id"]
        try:
            result = getattr(node, request["op"])(request["args"])
        except Exception as error:
            emit(id=node.request, error=repr(error))
            continue
        if isinstance(result, Iterator):
            threading.Thread(target=finish, args=(node.request, result)).start()
        else:
            emit(id=node.request, result=result)
    os._exit(0)


if __name__ == "__main__":
    main()
