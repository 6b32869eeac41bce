import io
import json
import random
import threading
import wave
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest
from PIL import Image

TONE = "-f lavfi -i sine=d=4"
RED_THEN_BLUE = "-f lavfi -i color=red:160x90:d=4,drawbox=c=blue:t=fill:enable='gte(t,2)'"


@pytest.fixture
def service():
    """A stand-in speech service, which answers with the length of the sound that it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.keys.append(self.headers["Authorization"])
            with wave.open(io.BytesIO(body[body.index(b"RIFF") :])) as sound:
                text = f"{sound.getnframes() / sound.getframerate():.0f} seconds"
            usage = {"type": "tokens", "input_tokens": 900, "output_tokens": 9, "total_tokens": 909}
            usage["input_token_details"] = {"audio_tokens": 900, "text_tokens": 0}
            if b"whisper" in body:
                usage = {"type": "duration", "seconds": 4}
            answer = json.dumps(
                {"text": text, "segments": [{"start": 1.0, "text": text}], "usage": usage}
            ).encode()
            self.send_response(server.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hearing(model_with, service):
    return model_with(keys={"OPENAI_API_BASE": service.url})


def colours(result):
    pixels = [Image.open(io.BytesIO(each.data)).getpixel((5, 5)) for each in result.attachments]
    return "".join("r" if red > blue else "b" for red, _, blue in pixels)


@pytest.mark.parametrize("suffix", ["mp3", "WAV", "m4a", "flac", "ogg", "opus", "wma", "aac", "aiff", "webm"])
def test_audio_is_transcribed(hearing, ffmpeg, suffix):
    ffmpeg(f"{TONE} -ac 2 a.{suffix}")
    assert hearing.ok("read", path=f"a.{suffix}").endswith(" long.\n[0:01] 4 seconds")
    assert not hearing.questions


def test_a_recording_whose_tags_are_not_utf8_is_transcribed(hearing, ffmpeg):
    ffmpeg(f"{TONE} -metadata title=caf\udce9 a.wav")
    assert hearing.ok("read", path="a.wav").endswith("4 seconds")


def test_a_long_recording_is_transcribed_ten_minutes_at_a_time(hearing, ffmpeg):
    ffmpeg("-f lavfi -i sine=d=630:r=8000 a.flac")
    assert hearing.ok("read", path="a.flac").endswith("[0:01] 600 seconds\n[More from 10:00: offset=601]")
    assert hearing.ok("read", path="a.flac", offset=601).endswith("10:00 to 10:30.\n[10:01] 30 seconds")
    assert "10:30 long" in hearing.fails("read", path="a.flac", offset=700)


@pytest.mark.parametrize(("name", "tokens"), [("whisper-1", 0), ("gpt-4o-transcribe", 909)])
def test_transcription_reports_its_cost(model_with, ffmpeg, service, name, tokens):
    ffmpeg(f"{TONE} a.wav")
    model, spent = model_with(keys={"OPENAI_API_BASE": service.url}, speech_model=name), []
    model.context = replace(model.context, on_spending=spent.append)
    model.ok("read", path="a.wav")
    (spending,) = spent
    assert spending.input_tokens + spending.output_tokens == tokens and spending.cost_usd > 0


def test_silence_is_not_sent(hearing, ffmpeg, service):
    ffmpeg("-f lavfi -i anullsrc=d=2 a.wav")
    assert hearing.ok("read", path="a.wav").endswith("(silence)")
    assert not service.keys


def test_the_chats_server_and_key_serve_speech_only_for_the_same_provider(model_with, ffmpeg, service):
    ffmpeg(f"{TONE} a.wav")
    model_with(model="openai/local", api_base=service.url, api_key="chat").ok("read", path="a.wav")
    other = model_with(model="anthropic/claude", api_base=service.url, api_key="other")
    assert "OPENAI_API_KEY" in other.fails("read", path="a.wav")
    keys = {"HOSTED_VLLM_API_BASE": service.url, "HOSTED_VLLM_API_KEY": "own"}
    model_with(speech_model="hosted_vllm/whisper", keys=keys).ok("read", path="a.wav")
    assert service.keys == ["Bearer chat", "Bearer own"]


def test_sound_goes_to_another_provider_only_when_the_user_agrees(model_with, ffmpeg, service, monkeypatch):
    monkeypatch.setattr("opendot.tools.documents.media.speech._THIS_MACHINE", ())
    ffmpeg(f"{TONE} a.wav")
    model = model_with(model="ollama/local", keys={"OPENAI_API_BASE": service.url})
    model.answers += ["no", "once"]
    model.fails("read", path="a.wav")
    assert not service.keys
    assert "4 seconds" in model.ok("read", path="a.wav")
    assert "send the sound of a.wav" in model.questions[0].summary


@pytest.mark.parametrize("chat", ["claude-newer-than-the-catalogue", "gemini-newer-than-the-catalogue"])
def test_a_chat_model_of_unknown_provider_lends_speech_neither_consent_nor_key(
    model_with, ffmpeg, monkeypatch, chat
):
    keys = []

    def request(service, wav):
        keys.append(service.key)
        raise ConnectionError

    monkeypatch.setattr("opendot.tools.documents.media.speech._request", request)
    ffmpeg(f"{TONE} a.wav")
    model = model_with(model=chat, api_key="the chat's", keys={"OPENAI_API_KEY": "own"})
    model.answers.append("once")
    model.fails("read", path="a.wav")
    assert (len(model.questions), keys) == (1, ["own"])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm", "avi", "mov", "mpg", "wmv"])
def test_a_video_gives_frames_and_a_transcript(hearing, ffmpeg, suffix):
    ffmpeg(f"{RED_THEN_BLUE} {TONE} -t 3.7 a.{suffix}")
    hearing.context = replace(hearing.context, vision=True)
    result = hearing.call("read", path=f"a.{suffix}")
    assert result.text.endswith("Transcript:\n[0:01] 4 seconds")
    assert colours(result) == "rrbb"


def test_a_video_with_no_stated_length_or_working_speech_model_still_gives_frames(
    hearing, ffmpeg, project, service
):
    with (project / "a.webm").open("wb") as file:
        ffmpeg(f"{RED_THEN_BLUE} {TONE} -t 3.7 -live 1 -f webm pipe:", stdout=file)
    service.status = 500
    hearing.context = replace(hearing.context, vision=True)
    result = hearing.call("read", path="a.webm")
    assert "No transcript. The speech model openai/whisper-1 failed" in result.text
    assert colours(result) == "rrbb"


def test_frames_are_turned_the_way_the_camera_was_held(model, ffmpeg):
    ffmpeg(f"{RED_THEN_BLUE} a.mp4")
    ffmpeg("-i a.mp4 -c copy -metadata:s:v rotate=90 b.mp4")
    model.context = replace(model.context, vision=True)
    assert Image.open(io.BytesIO(model.call("read", path="b.mp4").attachments[0].data)).size == (90, 160)


def test_a_model_that_takes_video_gets_it_whole_or_compressed_to_fit(model, ffmpeg, project, monkeypatch):
    monkeypatch.setattr("opendot.tools.documents.media.video.MAX_BYTES", 100_000)
    ffmpeg(f"{RED_THEN_BLUE} small.mp4")
    (project / "noise").write_bytes(random.Random(0).randbytes(321 * 241 * 40))
    ffmpeg(f"-f rawvideo -pix_fmt gray -s 321x241 -r 10 -i noise {TONE} -c:v ffv1 large.mkv")
    model.context = replace(model.context, video=True)
    assert model.call("read", path="small.mp4").attachments[0].data == (project / "small.mp4").read_bytes()

    (video,) = model.call("read", path="large.mkv").attachments
    assert len(video.data) <= 100_000
    with av.open(io.BytesIO(video.data)) as container:
        assert [stream.type for stream in container.streams] == ["video", "audio"]
        assert container.duration / av.time_base == pytest.approx(4, abs=0.6)


def test_a_playlist_under_a_videos_name_opens_no_other_file(model, ffmpeg, files):
    ffmpeg(f"{RED_THEN_BLUE} other.mp4")
    files({"a.mp4": "ffconcat version 1.0\nfile other.mp4\n"})
    assert "not audio or video" in model.fails("read", path="a.mp4")
