"""The models of bench/frameworks.py, with random weights and inputs. Each yields one figure for each step."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

Steps = Callable[[], Iterator[Any]]


def _tokens(vocabulary: int, batch: int, length: int) -> Any:
    return torch.randint(vocabulary, (batch, length), device="cuda")


def _train(model: Any, loss_of: Callable[[int], Any], sizes: list[int]) -> Steps:
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], lr=1e-4)

    def steps() -> Iterator[Any]:
        for size in sizes:
            with torch.autocast("cuda", torch.bfloat16):
                loss = loss_of(size)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.detach()

    return steps


def _llama() -> Any:
    from transformers import AutoModelForCausalLM, LlamaConfig

    shape = {
        "hidden_size": 2048,
        "intermediate_size": 5632,
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
    }
    config = LlamaConfig(num_hidden_layers=8, max_position_embeddings=4096, **shape)
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def gpt2() -> Steps:
    """GPT-2 small, AdamW, batch 8, lengths 128 to 1,024."""
    from transformers import GPT2Config, GPT2LMHeadModel

    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(use_cache=False)).train()

    def loss_of(length: int) -> Any:
        tokens = _tokens(model.config.vocab_size, 8, length)
        return model(tokens, labels=tokens).loss

    return _train(model, loss_of, [384, 768, 128, 896, 512, 1024, 256, 640])


def lora() -> Steps:
    """Llama with 8 layers of width 2,048, LoRA with checkpointing, batch 4, lengths 256 to 3,072."""
    from peft import LoraConfig, get_peft_model

    base = _llama()
    base.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    with torch.device("cuda"):
        model = get_peft_model(base, LoraConfig(r=16, target_modules=["q_proj", "v_proj"])).train()

    def loss_of(length: int) -> Any:
        tokens = _tokens(base.config.vocab_size, 4, length)
        return model(input_ids=tokens, labels=tokens, use_cache=False).loss

    return _train(model, loss_of, [768, 2048, 256, 3072, 1280, 1792])


def generation() -> Steps:
    """The same Llama generating 8 tokens, for 8 to 48 prompts of 200 to 2,500 tokens."""
    model = _llama().eval()

    def steps() -> Iterator[Any]:
        for batch, length in [(48, 200), (8, 2500), (32, 1500), (16, 900)]:
            prompts = _tokens(model.config.vocab_size, batch, length)
            options = {"max_new_tokens": 8, "min_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
            yield model.generate(prompts, attention_mask=torch.ones_like(prompts), **options)[
                :, length:
            ].sum()

    return steps


_image_stream: list[Any] = []


def resnet() -> Steps:
    """ResNet-50, batch 96, images of 160 to 288 pixels that are made on a second stream."""
    from torchvision.models import resnet50

    with torch.device("cuda"):
        model = resnet50().to(memory_format=torch.channels_last).train()
    if not _image_stream:
        _image_stream.append(torch.cuda.Stream())

    def loss_of(pixels: int) -> Any:
        with torch.cuda.stream(_image_stream[0]):
            images = torch.randn(96, pixels, pixels, 3, device="cuda").permute(0, 3, 1, 2)
        torch.cuda.current_stream().wait_stream(_image_stream[0])
        images.record_stream(torch.cuda.current_stream())
        return torch.nn.functional.cross_entropy(model(images), _tokens(1000, 96, 1)[:, 0])

    return _train(model, loss_of, [192, 256, 160, 288, 224, 256])
