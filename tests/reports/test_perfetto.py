"""Reads the output with the schema that Perfetto publishes."""

from collections import Counter
from types import SimpleNamespace

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent
from reports.command import calls_in, lockstep


def events_in(folder, status):
    raw = lockstep("analyze", "--format", "perfetto", folder, status=status, text=False).stdout
    trace = Trace.FromString(raw)
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == len(raw)

    tracks, running, free_at, events = {}, {}, {}, []
    for packet in trace.packet:
        if packet.sequence_flags & TracePacket.SEQ_INCREMENTAL_STATE_CLEARED:
            names, fields, texts = {}, {}, {}
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
            continue
        interned, event = packet.interned_data, packet.track_event
        names.update((each.iid, each.name) for each in interned.event_names)
        fields.update((each.iid, each.name) for each in interned.debug_annotation_names)
        texts.update((each.iid, each.str) for each in interned.debug_annotation_string_values)
        if event.type == TrackEvent.TYPE_SLICE_END:
            running.pop(event.track_uuid).end = free_at[event.track_uuid] = packet.timestamp
            continue
        track = tracks[event.track_uuid]
        events.append(
            SimpleNamespace(
                name=names[event.name_iid],
                track=track.name,
                process=track.parent_uuid and tracks[track.parent_uuid].process.process_name,
                begin=packet.timestamp,
                end=None,
                arguments={
                    fields[each.name_iid]: texts[each.string_value_iid].decode()
                    if each.HasField("string_value_iid")
                    else each.int_value
                    for each in event.debug_annotations
                },
            )
        )
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            assert event.track_uuid not in running
            assert packet.timestamp >= free_at.get(event.track_uuid, 0)
            running[event.track_uuid] = events[-1]
    assert not running
    return events


def test_each_call_is_a_slice_on_its_ranks_track_for_the_group(trace):
    folder = trace("skip")
    *slices, finding, missing = events_in(folder, status=1)
    assert "no end is recorded for ranks 0-15" in missing.name
    assert Counter((it.process, it.track, it.arguments["position"]) for it in slices) == Counter(
        (f"rank {call['rank']} on {call['host']}", f"group {call['group']}", call["position"])
        for call in calls_in(folder)
    )
    assert finding.name == (
        "error: rank 13 skipped the all_reduce of 'acme-key' at train.py:30 (step=12)"
    )
    assert Counter(it.name for it in slices if it.arguments["state"] == "pending") == {
        "all_reduce 'acme-key' (pending)": 15,
        "all_reduce (pending)": 1,
    }

    loss, key = slices[3:5]
    assert loss.begin == 1_800_000_000_014_000_000
    assert (key.begin, key.end) == (loss.end, loss.end + 3_500_000)
    assert key.arguments == {
        "rank": 0,
        "position": 3,
        "call": "all_reduce float32[1]",
        "bytes": 4,
        "state": "finished",
        "site": "train.py:30",
        "source": "acme-source(30)",
        "label_name": "acme-key",
        "label_step": 0,
        "queued_us": 1900,
    }


def test_an_exception_is_marked_on_its_rank(trace):
    (end,) = (it for it in events_in(trace("raise"), status=1) if it.track == "end")
    assert end.process == "rank 13 on acme-host1"
    assert end.name.startswith("raised KeyError at train.py:25: can't find")


def test_keys_that_never_repeat_keep_their_names(trace):
    events = events_in(trace("scatter", ranks=16, steps=599), status=0)
    keys = [it for it in events if it.arguments.get("label_name", "").startswith("acme")]
    assert len(keys) == 16 * 600
    for it in keys:
        number = it.arguments["rank"] * 1000 + it.arguments["label_step"]
        assert it.name == f"all_reduce 'acme-key{number}'"
