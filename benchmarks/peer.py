"""ELECTRA's update in Transformers on PyTorch, written to be as fast as it can."""

from dataclasses import dataclass

from cases import RATE, Contender, Update

from electra.diagnostics.trials import peak_resident_bytes
from electra.hub.pretrained import model_config
from electra.model import layout
from electra.runtime.startup import DTYPES


@dataclass
class Peer(Contender):
    compiled: bool = False

    def build(self, example) -> Update:
        import torch
        from transformers import ElectraConfig, ElectraForMaskedLM, ElectraForPreTraining

        plan, dtype = self.case.plan, getattr(torch, DTYPES[self.precision])
        self.device = device = "cuda" if torch.cuda.is_available() else "cpu"
        dropouts = plan.recipe_settings.dropouts
        generator_config, discriminator_config = (
            ElectraConfig(**model_config(role, network, 0, dropouts), attn_implementation="sdpa")
            for role, network in layout.networks(plan.model, plan.vocab_size).items()
        )
        generator = ElectraForMaskedLM(generator_config)
        discriminator = ElectraForPreTraining(discriminator_config)
        discriminator.electra.embeddings = generator.electra.embeddings
        both = torch.nn.ModuleList([generator, discriminator]).to(device).train()
        optimizer = torch.optim.AdamW(both.parameters(), RATE, fused=True)

        def fill_in(hidden, ids, positions):
            chosen = torch.take_along_dim(hidden, positions[..., None], 1)
            logits = generator.generator_lm_head(generator.generator_predictions(chosen)).float()
            truth = ids.gather(1, positions)
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), truth.flatten())
            with torch.no_grad():
                # Inverting the cumulative sum is much faster here than Gumbel noise or multinomial.
                draws = torch.rand(*truth.shape, 1, device=device)
                samples = torch.searchsorted(logits.softmax(-1).cumsum(-1), draws)[..., 0]
            return loss, ids.scatter(1, positions, samples.clamp(max=plan.vocab_size - 1))

        if self.compiled:
            # The layers of a network share one program, so this takes a minute and not ten.
            fill_in = torch.compile(fill_in, dynamic=False)
            for network in both:
                for part in (network.electra.embeddings, *network.electra.encoder.layer):
                    part.compile(dynamic=False)

        def update(batch) -> None:
            arrays = batch.ids, batch.masked_ids, batch.token_type_ids, batch.positions
            ids, masked_ids, segments, positions = (
                torch.from_numpy(array).to(device, torch.long) for array in arrays
            )
            with torch.autocast(device, dtype, enabled=dtype != torch.float32):
                hidden = generator.electra(masked_ids, token_type_ids=segments)[0]
                masked_lm_loss, corrupted = fill_in(hidden, ids, positions)
                judged = discriminator(corrupted, token_type_ids=segments, labels=corrupted != ids)
            loss = masked_lm_loss + 50 * judged.loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(both.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            loss.item()

        return update

    def peak_bytes(self) -> int:
        import torch

        return peak_resident_bytes() if self.device == "cpu" else torch.cuda.max_memory_allocated()
