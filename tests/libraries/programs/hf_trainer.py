"""transformers' Trainer with resume, peft's LoRA, and a loop of accelerate's."""

import accelerate
import peft
import torch
import transformers
from showing import show

CONFIG = transformers.BertConfig(
    vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
)
transformers.set_seed(0)
rows = [{"input_ids": ids, "labels": int(ids[0] > 24)} for ids in torch.randint(50, (32, 6))]


def trainer(model, folder, **options):
    arguments = transformers.TrainingArguments(
        folder, max_steps=6, save_steps=3, logging_steps=3, learning_rate=0.01, warmup_steps=1,
        per_device_train_batch_size=4, gradient_accumulation_steps=2, disable_tqdm=True,
        use_cpu=True, report_to="none", **options,
    )  # fmt: skip
    made = transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)
    made.remove_callback(transformers.PrinterCallback)
    return made


def fresh():
    return transformers.BertForSequenceClassification(CONFIG)


whole = trainer(fresh(), "whole")
show(
    "trained",
    whole.train().training_loss,
    whole.evaluate()["eval_loss"],
    whole.model.classifier.weight,
)
resumed = trainer(fresh(), "resumed")
resumed.train(resume_from_checkpoint="whole/checkpoint-3")
show("resumed", torch.allclose(resumed.model.classifier.weight, whole.model.classifier.weight))
show("predicted", torch.tensor(resumed.predict(rows).predictions))
lean = trainer(fresh(), "lean", bf16=True, gradient_checkpointing=True)
show("bfloat16", round(lean.train().training_loss, 1))


def base():
    return transformers.AutoModelForSequenceClassification.from_pretrained("whole/checkpoint-6")


adapted = peft.get_peft_model(base(), peft.LoraConfig(task_type="SEQ_CLS", r=2, lora_dropout=0.1))
adapted.print_trainable_parameters()
show("lora", trainer(adapted, "lora").train().training_loss)
merged = peft.PeftModel.from_pretrained(base(), "lora/checkpoint-6").merge_and_unload()
show("merged", merged(rows[0]["input_ids"][None]).logits)

with accelerate.init_empty_weights():
    print(fresh().device)
accelerate.state.AcceleratorState._reset_state(True)
accelerator, model = accelerate.Accelerator(gradient_accumulation_steps=2, cpu=True), fresh()
loader = torch.utils.data.DataLoader(rows, 8, shuffle=True)
model, optimizer, loader = accelerator.prepare(
    model, torch.optim.SGD(model.parameters(), 0.1), loader
)
for batch in loader:
    with accelerator.accumulate(model):
        accelerator.backward(model(**batch).loss)
        optimizer.step()
        optimizer.zero_grad()
accelerator.save_state("state")
accelerator.load_state("state")
show("accelerate", model.classifier.weight)
