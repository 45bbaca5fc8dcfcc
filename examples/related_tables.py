"""Predicts which customers of a made-up shop will leave, from their orders and the products."""

from pathlib import Path

from autoflow import AutoFlowClassifier, Related, read_table

shop = Path(__file__).parent / "data" / "shop"
customers = read_table(shop / "customers.csv")
earlier, later = customers[customers.as_of < "2024-11"], customers[customers.as_of >= "2024-11"]

# The orders run past every cut-off. Each row sees only those from before its own `as_of`.
related = {
    "orders": Related(shop / "orders.csv", on="customer_id", time="ordered_at"),
    "products": Related(shop / "products.csv", on="product_id", to="orders"),
}

for name, tables in {"Customers alone": None, "With orders and products": related}.items():
    model = AutoFlowClassifier(time_limit=15, verbose=0)
    model.fit(earlier, "churned", time_column="as_of", related=tables)
    print(f"{name}: ROC AUC {model.evaluate(later, related=tables)['roc_auc']:.2f} on later rows")

likeliest = model.predict_proba(later, related=related)[:, 1].argmax()
print("\nWhy the customer most likely to leave is so:")
print(model.explain(later.iloc[[likeliest]], related=related, label=1).head(5))
