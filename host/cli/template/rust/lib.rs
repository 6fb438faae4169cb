use tensormill_sdk::prelude::*;

/// The step's `config` in a recipe.
#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scale {
    field: String,
    factor: f32,
}

impl Default for Scale {
    fn default() -> Self {
        Self { field: "action".into(), factor: 2.0 }
    }
}

impl Transform for Scale {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        let field = schema.field_of::<f32>(&self.field)?;
        Ok(Description::new(Scope::Sample).updates(field).invertible())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        batch.array_mut::<f32>(&self.field)?.mapv_inplace(|x| x * self.factor);
        Ok(())
    }

    fn inverse(&self, batch: &mut Batch) -> Result<()> {
        batch.array_mut::<f32>(&self.field)?.mapv_inplace(|x| x / self.factor);
        Ok(())
    }
}

export_transform!(Scale);

#[test]
fn doubles_the_action() -> Result<()> {
    let mut batch = Batch::new().with("action", ndarray::array![[1.0f32, -3.0]]);
    Scale::default().forward(&mut batch)?;
    assert_eq!(batch.tensor("action")?.as_slice::<f32>()?, [2.0, -6.0]);
    Ok(())
}
