"""Each log is one agent, and each of its lines a request."""

import json
from datetime import datetime

from maestro_gen.audit.evaluation.model import AuditedAgent
from maestro_gen.audit.transcripts.index import ConversationFiles, TranscriptHeader
from maestro_gen.audit.transcripts.json_lines import peek_lines
from maestro_gen.audit.transcripts.usage_log import ModelSettings

from .spec import SPEC

TIER_MODELS = {}


def list_directories():
    return [SPEC.get_home()]


def find_conversations(index):
    files = index.iter_files(SPEC.get_home())
    return [ConversationFiles(index.read_header(file, _parse_header), [file]) for file in files]


def _parse_header(path):
    line = next(peek_lines(path, json.loads))
    return TranscriptHeader(line["cwd"], id=line["id"], role=line["role"])


def parse_transcript(path, builder):
    for line in builder.reader.iter_lines(path, json.loads):
        time = datetime.fromisoformat(line["time"]).timestamp()
        builder.add_request(ModelSettings(line["tier"]), (time, 0, line["tokens"], 0, 0, 0, 0))


def build_agents(scan, conversations):
    logs = scan.load_logs(conversation.files[0] for conversation in conversations)
    return [_build_agent(scan, item.header, *log) for item, log in zip(conversations, logs.items(), strict=True)]


def _build_agent(scan, header, path, log):
    timeline = scan.policies.find_timeline(header.cwd)
    activity = scan.build_activity(log, timeline, lambda _, settings: settings.model, None)
    return AuditedAgent(SPEC.name, header.id, "subagent", header.role, "", path, activity, timeline)
