import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["dist", "engine", "package/{dist,engine,types}", "test-results"] },
  js.configs.recommended,
  typescript.configs.recommended,
  { languageOptions: { globals: { TextDecoder: "readonly", URL: "readonly" } } },
  {
    files: ["src/**/*.{ts,tsx}", "package/src/**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      // Text from a dataset or a plugin must stay text.
      "no-restricted-syntax": [
        "error",
        "JSXAttribute[name.name='dangerouslySetInnerHTML']",
        "MemberExpression[property.name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]",
      ],
    },
  },
);
