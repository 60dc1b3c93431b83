"""The words of the APIs and of JSON Schema. A text that is just one of them says nothing of anyone.

They alone are never scanned, wherever they stand, so detection cannot break a request's structure.
"""

import re
from typing import Final

_FIELDS: Final = """
    allowed_domains allowed_tools annotations arguments audio authorization background best_of
    blocked_domains budget_tokens cache_control cache_prompt call_id chat_template_kwargs citations cited_text
    container content context context_management custom data defer_loading description detail dimensions
    disable_parallel_tool_use display echo edits effort enable_thinking encoding_format encrypted_content
    file file_data file_id file_url filename format frequency_penalty function function_call functions grammar
    id image_url include include_obfuscation include_usage index input input_audio input_examples input_schema
    instructions is_error logit_bias logprobs max_completion_tokens max_output_tokens max_tokens
    max_tool_calls max_uses media_type messages metadata min_p min_tokens modalities mode model n n_predict
    name output output_config output_format parallel_tool_calls parameters phase prediction presence_penalty
    previous_response_id prompt prompt_cache_key prompt_cache_retention reasoning reasoning_content
    reasoning_effort refusal repeat_penalty repetition_penalty response_format role safety_identifier schema
    search_context_size seed service_tier signature source status stop stop_sequences store stream
    stream_options strict suffix summary system temperature text thinking title tool_call_id tool_calls
    tool_choice tool_use_id tools top_k top_logprobs top_p truncation ttl type url user user_id user_location
    verbosity voice web_search_options
"""
_VALUES: Final = """
    1h 24h 5m adaptive any application/pdf approximate assistant auto base64 completed concise
    custom_tool_call custom_tool_call_output default detailed developer disabled document enabled ephemeral
    flex float function_call_output high image image/gif image/jpeg image/png image/webp in_progress
    incomplete input_file input_image input_text item_reference json_object json_schema low medium message
    message.output_text.logprobs minimal none output_text priority reasoning.encrypted_content reasoning_text
    redacted_thinking search_result server_tool_use summary_text text/plain tool tool_result tool_use
    web_search web_search_call web_search_preview xhigh
"""
_SCHEMA: Final = """
    $defs $id $ref $schema additionalProperties allOf anyOf array boolean const date date-time definitions
    enum examples exclusiveMaximum exclusiveMinimum integer items maximum maxItems maxLength minimum minItems
    minLength multipleOf not null nullable number object oneOf pattern prefixItems properties required string
    uniqueItems http://json-schema.org/draft-07/schema# https://json-schema.org/draft/2020-12/schema
"""

WORDS: Final = frozenset(("", *_FIELDS.split(), *_VALUES.split(), *_SCHEMA.split()))

# What detection could take for a name or a number, and so is left alone under its own key only.
SETTINGS: Final = {
    "effort": re.compile("max"),
    "reasoning_effort": re.compile("max"),
    "voice": re.compile("alloy|ash|ballad|cedar|coral|marin|nova|onyx|sage|verse"),
    "type": re.compile(
        r"""(advisor|bash|browser_toolset|clear_thinking|clear_tool_uses|code_execution|compact|computer
        |computer_toolset|memory|text_editor|tool_search_tool_(bm25|regex)|wait|web_fetch|web_search
        |web_search_preview)_20[2-9][0-9]_?[01][0-9]_?[0-3][0-9]""",
        re.VERBOSE,
    ),
}
