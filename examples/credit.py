"""From a raw file of loans, through costs, constraints and reason codes, to an ONNX file.

docs/credit.md explains each step. The loans are made up. Files go to ./output.
"""

from pathlib import Path

from sklearn.model_selection import train_test_split

from autoflow import AutoFlowClassifier, read_table

BAD = "written off"

loans = read_table(Path(__file__).parent / "data" / "loans.csv")
train, test = train_test_split(loans, stratify=loans["status"], random_state=0)

print("1. A first look, which warns of a leak")
first = AutoFlowClassifier(max_trials=1, pos_label=BAD, verbose=0).fit(train, "status")
print(f"ROC AUC {first.evaluate(test)['roc_auc']:.3f}, which is too good to be true")

print("\n2. Without the leak, with costs and constraints")
model = AutoFlowClassifier(
    "portable",
    time_limit=30,
    pos_label=BAD,
    costs={"false_positive": 1, "false_negative": 5},
    monotonic_cst={
        "amount": 1,
        "card_use": 1,
        "late_payments": 1,
        "income": -1,
        "housing": ["own", "mortgage", "rent"],
    },
)
model.fit(train, "status", column_descriptions={"id": "loan_id", "ignore": "collection_fee"})
print(model.evaluate(test).round(3).to_string())
print(f"Decline above a probability of {model.threshold_:.2f}")
print(f"Lending to all would cost {5 * (test['status'] == BAD).mean():.3f}")
segments = model.evaluate(test, by="purpose")
print(segments[["rows", "observed_rate", "predicted_rate", "share_flagged"]].round(2))

print("\n3. Reason codes")
declined = test[model.predict(test) == BAD].set_index("loan_id").head(5)
for loan, parts in model.contributions(declined).iterrows():
    reasons = parts[parts > 0].nlargest(3)
    print(loan, ", ".join(f"{c} = {declined.at[loan, c]} ({p:+.2f})" for c, p in reasons.items()))

print("\n4. Next month's file has its amounts in cents")
in_cents = test.assign(amount=100 * test["amount"])
print(model.drift(in_cents).query("drifted")["why"].iloc[0])
print(model.prediction_drift(in_cents)["why"]["share flagged"])

print("\n5. Report, calibrate on the recent loans, and hand it over")
output = Path("output")
output.mkdir(exist_ok=True)
model.report(output / "credit.html", test, by="purpose")
model.calibrate(test)
model.to_onnx(output / "credit.onnx")

# AutoFlow turns ONNX Runtime's telemetry off, but only fully if AutoFlow is imported first.
import onnxruntime  # noqa: E402

session = onnxruntime.InferenceSession(output / "credit.onnx")
(labels,) = session.run(["label"], model.onnx_inputs(test))
print(f"ONNX Runtime gives the same decisions: {(labels == model.predict(test)).all()}")
print(f"Wrote credit.html and credit.onnx to {output.resolve()}")
